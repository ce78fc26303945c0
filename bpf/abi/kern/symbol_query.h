#pragma once

#include "bpf/abi/types.h"

/* The kernel's KSYM_NAME_LEN, and room for an offset, a size and a module. */
#define SYMBOL_TEXT_SIZE 640

struct symbol_question {
	__u64 address;
	char text[SYMBOL_TEXT_SIZE];
};

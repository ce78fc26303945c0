#pragma once

#include "bpf/abi/types.h"

struct interface_key {
	char name[16];
};

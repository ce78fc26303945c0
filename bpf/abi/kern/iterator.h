#pragma once

#include "bpf/abi/types.h"

#define ITERATOR_MAX_OUTPUT 2048

/* Under --btf, user space runs an iterator's program once for each step, until it is finished. */
struct iterator_step {
	__u32 tid, fd; /* where the search goes on */
	__u32 size;    /* of what this step wrote */
	bool finished;
	char output[2 * ITERATOR_MAX_OUTPUT]; /* the verifier bounds offset and size separately */
};

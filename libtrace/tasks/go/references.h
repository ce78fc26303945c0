/* The static data that a Go function uses, which a stripped file names in no other way. */
#pragma once

#include "libtrace/unwind/cursor.h"

#define GO_MAX_REFERENCES 64

struct go_references {
	size_t count;
	uint64_t addresses[GO_MAX_REFERENCES]; /* distinct, in the order of the code */
};

/* Adds those that the code loads from or takes the address of. The machine is an EM_* number. */
void go_references__add(struct go_references *references, uint16_t machine, struct cursor code);

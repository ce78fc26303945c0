/* The arguments of the kernel's functions, from its BTF. */
#pragma once

#include "bpf/abi/unwind/arch.h"
#include "libtrace/base/pool.h"
#include "libtrace/probe/values/arguments.h"

/* An index by name, built on first use. All zeroes is a new one. */
struct prototypes {
	struct pool names;
	struct table ids;
};

void prototypes__done(struct prototypes *prototypes);

/* As a kprobe finds them. A function that BTF does not know gets the calling convention's. */
void prototypes__describe(struct prototypes *prototypes, const char *function,
			  struct probe_arguments *arguments);

/* Whether fentry would hold each argument in one word. */
bool probe_arguments__fit_trampoline(const struct probe_arguments *arguments);
/* Changes them to where fentry and fexit programs find them. */
void probe_arguments__move_to_trampoline(struct probe_arguments *arguments);

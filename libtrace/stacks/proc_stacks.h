/* Sleeping threads' kernel stacks from /proc, for when BPF cannot ask the kernel to walk them. */
#pragma once

#include "bpf/abi/stacks/stacks.h"
#include "libtrace/base/table.h"
#include "libtrace/sym/kernel_symbols.h"

struct proc_stacks {
	struct kernel_symbols *symbols;
	struct table starts; /* of functions, by the hash of the name: finding one is slow */
};

#define PROC_STACKS(symbols) ((struct proc_stacks){ symbols, TABLE_OF(uint64_t, uint64_t) })

void proc_stacks__done(struct proc_stacks *stacks);

/*
 * Stores return addresses, from the leaf, and returns their count or a negative errno: -ESRCH if
 * the thread is gone. A function that kallsyms does not place gets an address with no name.
 */
int proc_stacks__read(struct proc_stacks *stacks, uint32_t tid,
		      uint64_t frames[static MAX_KERNEL_FRAMES]);
/* The same, from the text of such a file, which it changes. */
int proc_stacks__parse(struct proc_stacks *stacks, char *text,
		       uint64_t frames[static MAX_KERNEL_FRAMES]);

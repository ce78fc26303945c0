/* Runs a BPF iterator, and reads what it writes. bpf/lib/kern/iterator.bpf.h is its other side. */
#pragma once

#include <bpf/libbpf.h>
#include <stdio.h>

#include "bpf/abi/kern/iterator.h"

struct iterator_bpf {
	struct bpf_program *program;
	struct iterator_step *step;
};
#define ITERATOR_BPF(skel, name)                                                                   \
	((struct iterator_bpf){ (skel)->progs.name, &(skel)->bss->iterator_step })

/*
 * One pass of the program, which runs as the stream is read. An object can have one pass under
 * way. NULL, with errno, on failure.
 */
FILE *iterator__open(struct iterator_bpf bpf);

/* 1 when it has all the bytes, 0 at the end, or a negative errno. */
int iterator__read(FILE *file, void *out, size_t size);

/* One whole pass of a program that writes nothing. Returns 0 or a negative errno. */
int iterator__run(struct iterator_bpf bpf);

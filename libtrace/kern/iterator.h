/* Running a BPF iterator, and reading what it writes. bpf/lib/kern/iterator.bpf.h is the other
 * side. */
#pragma once

#include <bpf/libbpf.h>
#include <stdio.h>

#include "bpf/abi/kern/iterator.h"
#include "libtrace/kern/object.h" /* TO GO */

struct iterator_bpf {
	const struct bpf_program *program;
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

/* TO GO, from here on: both also take an object and a name. */
#define ITERATOR_BY_NAME(object, name)                                                             \
	((struct iterator_bpf){ bpf_object__find_program_by_name(object, name),                    \
				OBJECT_GLOBAL(object, struct iterator_step, "iterator_step") })
#define ITERATOR_THIRD(a, b, c, ...) c
#define ITERATOR_EITHER(...) ITERATOR_THIRD(__VA_ARGS__, ITERATOR_BY_NAME, , )(__VA_ARGS__)
#ifndef ITERATOR_TYPED_ONLY
#define iterator__open(...) iterator__open(ITERATOR_EITHER(__VA_ARGS__))
#define iterator__run(...) iterator__run(ITERATOR_EITHER(__VA_ARGS__))
#endif

/* Running a BPF iterator, and reading what it writes. bpf/lib/kern/iterator.bpf.h is the other
 * side. */
#pragma once

#include <bpf/libbpf.h>
#include <stdio.h>

/*
 * One pass of the named program, which runs as the stream is read. An object can have one pass
 * under way. NULL, with errno, on failure.
 */
FILE *iterator__open(const struct bpf_object *object, const char *name);

/* 1 when it has all the bytes, 0 at the end, or a negative errno. */
int iterator__read(FILE *file, void *out, size_t size);

/* One whole pass of a program that writes nothing. Returns 0 or a negative errno. */
int iterator__run(const struct bpf_object *object, const char *name);

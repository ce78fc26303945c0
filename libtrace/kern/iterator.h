/* Running a BPF iterator, and reading what it writes. */
#pragma once

#include <bpf/libbpf.h>
#include <stdio.h>

/* One pass of the named program, which runs as the stream is read. NULL, with errno, on failure. */
FILE *iterator__open(const struct bpf_object *object, const char *program);

/* 1 when it has all the bytes, 0 at the end, or a negative errno. */
int iterator__read(FILE *file, void *out, size_t size);

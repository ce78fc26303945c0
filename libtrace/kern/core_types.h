/*
 * A small stand-in for the kernel's BTF, for CO-RE. libbpf would load all of a kernel's types and
 * search them once for each type that an object uses, which is most of a tool's start-up and
 * memory.
 */
#pragma once

#include <bpf/libbpf.h>

#include "libtrace/kern/btf_index.h"

/*
 * The kernel's types that have the names of the object's, and all that those contain. Pointers lose
 * their targets and ids change, so the result serves field, size and enum relocations only.
 */
struct btf *core_types__extract(struct btf_index *kernel, const struct btf *object);

/* A file for btf_custom_path, or NULL if there can be none. */
const char *core_types__path(void);
/* Fills that file for an object that is about to be loaded. Returns 0 or a negative errno. */
int core_types__write(struct btf_index *kernel, const struct bpf_object *object);

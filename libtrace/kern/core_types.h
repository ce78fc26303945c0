/*
 * A small stand-in for the kernel's BTF, for CO-RE. libbpf searches all of a kernel's types once
 * for each type that an object uses, which is much of a tool's start-up. This searches once for
 * all.
 */
#pragma once

#include <bpf/btf.h>
#include <bpf/libbpf.h>

/*
 * The kernel's types that have the names of the object's, and all that those contain. Pointers lose
 * their targets and ids change, so the result serves field, size and enum relocations only.
 */
struct btf *core_types__extract(const struct btf *kernel, const struct btf *object);

/* A file for btf_custom_path, or NULL if there can be none. */
const char *core_types__path(void);
/* Fills that file for an object that is about to be loaded. Returns 0 or a negative errno. */
int core_types__write(const struct btf *kernel, const struct bpf_object *object);

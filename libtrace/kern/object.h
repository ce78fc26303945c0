/* TO GO. Reaching the parts of a BPF object by name, so that the library needs no tool's skeleton.
 */
#pragma once

#include <bpf/libbpf.h>
#include <stdint.h>

#include "libtrace/kern/maps.h"

/*
 * A global variable's memory, or NULL if the object has none of that name and size. A constant can
 * be written until the object is loaded; any other variable stays shared with the programs.
 */
void *object__global(const struct bpf_object *object, const char *name, size_t size);
#define OBJECT_GLOBAL(object, type, name) ((type *)object__global(object, name, sizeof(type)))

/* These three apply before loading, and pass over a name that the object lacks. */
void object__enable_program(const struct bpf_object *object, const char *name, bool enabled);
void object__enable_map(const struct bpf_object *object, const char *name, bool enabled);
void object__resize_map(const struct bpf_object *object, const char *name, uint32_t entries);

int object__map_fd(const struct bpf_object *object, const char *name);

#define object__sum_counter(object, name, index)                                                   \
	maps__sum_counter(bpf_object__find_map_by_name(object, name), index)

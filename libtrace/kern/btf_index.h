/*
 * Finds types in raw BTF without loading it. libbpf holds two copies while it loads a kernel's,
 * which is several times all the rest of a small tool's memory. This keeps 4 bytes for each type.
 */
#pragma once

#include <bpf/btf.h>

#include "libtrace/base/owned.h"
#include "libtrace/kern/byte_source.h"

struct btf_index;

/* Takes over the source, which may be NULL. NULL if it is not BTF that we can read. */
struct btf_index *btf_index__new(struct byte_source *source);
void btf_index__free(struct btf_index *index);
DEFINE_OWNED(btf_index, btf_index__free)

/* The id of the first type of that name after `after_id`, or 0. */
__u32 btf_index__next(struct btf_index *index, const char *name, __u32 after_id);
/* The id of the first type of that name and kind, or 0. */
__u32 btf_index__find(struct btf_index *index, const char *name, __u32 kind);

/*
 * A copy of a type with its members, which the caller frees; NULL for void. Its own name, and its
 * members' or enumerators', are offsets into btf_index__names().
 */
struct btf_type *btf_index__read(struct btf_index *index, __u32 id);
const struct btf *btf_index__names(const struct btf_index *index);

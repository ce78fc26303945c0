/* The block layer of the running kernel, whose numbers for operations and flags move. */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/abi/block/biolatency.h"
#include "libtrace/base/pool.h"

#define BLOCK_OP_COUNT 256
#define BLOCK_PREFIX_COUNT 9

struct block_layer {
	struct block_abi abi;
	const char *op_names[BLOCK_OP_COUNT];
	__u32 prefix_flags[BLOCK_PREFIX_COUNT];
	struct pool strings;
};

/* Fills a zeroed one from the kernel's BTF. Reports its failure. */
int block_layer__read(struct block_layer *layer);
void block_layer__done(struct block_layer *layer);

/* Sets up an object of bpf/biolatency.bpf.c. The configuration's abi is taken from the layer. */
void block_layer__configure(const struct block_layer *layer, const struct bpf_object *object,
			    struct biolatency_config config);

/* How many of a disk's requests have failed, with count_failures. */
uint64_t block_layer__failures(const struct bpf_object *object, const char *disk);

/* BCC's name for a request's flags, such as Sync-Write. The caller frees it. */
char *block_layer__describe(const struct block_layer *layer, __u32 flags);

/* From a name or path that the user gave. Reports a device that cannot be timed. */
int block_target__find(const char *name, struct block_target *ret_target);

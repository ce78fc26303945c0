/* The block layer of the running kernel, whose numbers for operations and flags move. */
#pragma once

#include "bpf/abi/block/block.h"
#include "libtrace/io/columns.h"
#include "libtrace/session/session.h"

/* Of bpf/lib/block/block.bpf.h. */
struct block_bpf {
	struct block_config *config;
	struct bpf_program *on_create, *on_insert, *on_issue, *on_requeue, *on_complete;
	struct bpf_program *on_new_request, *on_front_merge, *on_bio_queue, *on_bio_complete;
	struct bpf_program *on_complete_beneath;
	struct bpf_map *marks, *bio_timers, *failures;
};
#define BLOCK_BPF(skel)                                                                            \
	((struct block_bpf){ &(skel)->rodata->config, (skel)->progs.on_create,                     \
			     (skel)->progs.on_insert, (skel)->progs.on_issue,                      \
			     (skel)->progs.on_requeue, (skel)->progs.on_complete,                  \
			     (skel)->progs.on_new_request, (skel)->progs.on_front_merge,           \
			     (skel)->progs.on_bio_queue, (skel)->progs.on_bio_complete,            \
			     (skel)->progs.on_complete_beneath, (skel)->maps.marks,                \
			     (skel)->maps.bio_timers, (skel)->maps.failures })

struct block_layer;

/* A part. It fills in the configuration's abi from the kernel's BTF. Reports its failure. */
struct block_layer *block_layer__new(struct session *session, struct block_bpf bpf,
				     struct block_config config);

/* How many of a disk's requests have failed, with count_failures. */
uint64_t block_layer__failures(const struct block_layer *layer, const char *disk);

/* BCC's name for a request's flags, such as Sync-Write. The caller frees it. */
char *block_layer__describe(const struct block_layer *layer, __u32 flags);

/* Of a request's flags, with the layer as context: a letter for its operation, or that name. */
extern const struct cell_type cell__block_flags;

/* From a name or path that the user gave. Reports its failure. */
int block_target__find(const char *name, struct block_target *ret_target);

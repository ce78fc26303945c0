/* The block layer of the running kernel, whose numbers for operations and flags move. */
#pragma once

#include "bpf/abi/block/biolatency.h"
#include "libtrace/session/session.h"

/* Of bpf/biolatency.bpf.c. */
struct block_bpf {
	struct biolatency_config *config;
	struct bpf_program *on_create, *on_insert, *on_issue, *on_requeue, *on_complete;
	struct bpf_program *on_new_request, *on_front_merge, *on_bio_queue, *on_bio_complete;
	struct bpf_map *marks, *bio_timers, *failures;
};
#define BLOCK_BPF(skel)                                                                            \
	((struct block_bpf){ &(skel)->rodata->config, (skel)->progs.on_create,                     \
			     (skel)->progs.on_insert, (skel)->progs.on_issue,                      \
			     (skel)->progs.on_requeue, (skel)->progs.on_complete,                  \
			     (skel)->progs.on_new_request, (skel)->progs.on_front_merge,           \
			     (skel)->progs.on_bio_queue, (skel)->progs.on_bio_complete,            \
			     (skel)->maps.marks, (skel)->maps.bio_timers, (skel)->maps.failures })

struct block_layer;

/* A part. It fills in the configuration's abi from the kernel's BTF. Reports its failure. */
struct block_layer *block_layer__new(struct session *session, struct block_bpf bpf,
				     struct biolatency_config config);

/* How many of a disk's requests have failed, with count_failures. */
uint64_t block_layer__failures(const struct block_layer *layer, const char *disk);

/* BCC's name for a request's flags, such as Sync-Write. The caller frees it. */
char *block_layer__describe(const struct block_layer *layer, __u32 flags);

/* From a name or path that the user gave. Reports a device that cannot be timed. */
int block_target__find(const char *name, struct block_target *ret_target);

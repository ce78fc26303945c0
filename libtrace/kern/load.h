/* Getting a BPF object into the kernel, and explaining in one line why that failed. */
#pragma once

#include <bpf/libbpf.h>

#define LOAD_BPF(skel) ((struct load_bpf){ (skel)->skeleton, &(skel)->rodata->no_kernel_btf })
struct load_bpf {
	struct bpf_object_skeleton *skeleton;
	bool *no_kernel_btf;
};

/* Of bpf/lib/kern/thread_state.bpf.h. */
struct thread_state_bpf {
	bool *has_task_storage;
	struct bpf_map *storage, *hash;
	struct bpf_program *on_free;
};
#define THREAD_STATE_BPF(skel)                                                                     \
	((struct thread_state_bpf){ &(skel)->rodata->has_task_storage,                             \
				    (skel)->maps.thread_storage, (skel)->maps.thread_hash,         \
				    (skel)->progs.thread_on_free })

/*
 * Sends libbpf's log to -v, raises the limits that old kernels and many files need, and starts the
 * memory budget. A command must have been forked already, so that it inherits none of this.
 */
void load__prepare_process(void);

void load__choose_thread_storage(struct thread_state_bpf bpf);
int load__skeleton(struct load_bpf bpf);
/* Programs that need a target chosen at run time are left to their owner. */
int load__attach(struct bpf_object_skeleton *skeleton);

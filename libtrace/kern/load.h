/* Getting a BPF object into the kernel, and explaining in one line why that failed. */
#pragma once

#include <bpf/libbpf.h>

/*
 * Sends libbpf's log to -v, raises the limits that old kernels and many files need, and starts the
 * memory budget. A command must have been forked already, so that it inherits none of this.
 */
void load__prepare_process(void);

int load__skeleton(struct bpf_object_skeleton *skeleton);
/* Programs that need a target chosen at run time are left to their owner. */
int load__attach(struct bpf_object_skeleton *skeleton);

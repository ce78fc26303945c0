/*
 * A fork copies a process's breakpoints. Under a perf event the kernel removes each from the child
 * at its first hit, but under a multi-uprobe link the child would trap until the run's end.
 */
#pragma once

#include "libtrace/probe/attach/attach.h"

struct heirs_bpf {
	struct bpf_program *programs[3];
	struct bpf_map *heirs;
};
#define HEIRS_BPF(skel)                                                                            \
	((struct heirs_bpf){ { (skel)->progs.heirs_on_fork, (skel)->progs.heirs_on_exec,           \
			       (skel)->progs.heirs_on_exit },                                      \
			     (skel)->maps.heirs })

/* A part that cleans such children within a second, if the run can have any. */
void heirs__watch(struct attacher *attacher, struct heirs_bpf bpf);

/* The user side of bpf/unwanted.bpf.c. */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/abi/use/unwanted.h"
#include "libtrace/sys/counters.h"

struct unwanted_frames_bpf {
	__u32 *reason, *netns;
	struct bpf_program *on_drop;
	struct bpf_map *frames;
};
#define UNWANTED_FRAMES_BPF(skel)                                                                  \
	((struct unwanted_frames_bpf){ &(skel)->rodata->unwanted_reason,                           \
				       &(skel)->rodata->own_netns, (skel)->progs.on_drop,          \
				       (skel)->maps.unwanted_frames })

/* Before loading. False, with the program left out, if the kernel gives no reasons for drops. */
bool unwanted__configure(struct unwanted_frames_bpf bpf);
/* Adds a row for each interface of this network namespace that has had such frames. */
void unwanted__read(struct unwanted_frames_bpf bpf, struct counters *frames);

/*
 * Retransmissions that never left the host: probes for them where the tracepoint omits them, and a
 * check of what was seen against the kernel's own count.
 */
#pragma once

#include "bpf/abi/net/retransmit.h"
#include "libtrace/session/session.h"

struct failed_sends_bpf {
	struct retransmit_config *config;
	struct bpf_program *on_exit, *on_entry, *on_return;
	struct bpf_map *calls;
	const volatile __u64 *seen;
};
#define FAILED_SENDS_BPF(skel)                                                                     \
	((struct failed_sends_bpf){ &(skel)->rodata->retransmit_config,                            \
				    (skel)->progs.on_failed_send, (skel)->progs.on_send,           \
				    (skel)->progs.on_send_return, (skel)->maps.send_calls,         \
				    &(skel)->bss->failed_segments_seen })

/*
 * The kernel counts by network namespace, so the check covers one: that of the path, or for NULL
 * the tool's own. The session owns the result, which is never NULL.
 */
struct failed_sends *failed_sends__new(struct session *session, struct failed_sends_bpf bpf,
				       const char *netns_path);

/* Segments that the kernel counted and no probe saw. Known once recording has stopped. */
uint64_t failed_sends__missed(struct failed_sends *sends);

/*
 * The calls whose start has been seen, and whose end has not: bpf/lib/probe/probe_calls.bpf.h and
 * user_calls.bpf.h. Some will never end, since an exception took them or their thread is gone.
 */
#pragma once

#include "libtrace/kern/loss.h"
#include "libtrace/probe/plan/plan.h"
#include "libtrace/session/session.h"

struct open_calls_bpf {
	struct bpf_program *on_switch, *on_exit;
	struct bpf_map *threads, *outer_calls, *user_calls, *user_nestings;
	const volatile struct recording *recording;
	struct loss_bpf loss;
};
#define OPEN_CALLS_BPF(skel)                                                                       \
	((struct open_calls_bpf){ (skel)->progs.calls_on_switch, (skel)->progs.calls_on_exit,      \
				  (skel)->maps.thread_hash, (skel)->maps.outer_calls,              \
				  (skel)->maps.user_calls, (skel)->maps.user_nestings,             \
				  &(skel)->bss->recording, LOSS_BPF(skel) })

/* Sizes the maps. For user calls, adds a part that forgets such calls and counts them as lost. */
void open_calls__watch(struct session *session, struct open_calls_bpf bpf,
		       const struct probe_plan *plan);

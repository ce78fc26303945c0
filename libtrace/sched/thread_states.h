/* Collects each thread's time by state, through bpf/tstates.bpf.c. */
#pragma once

#include "libtrace/kern/iterator.h"
#include "libtrace/sched/state_advice.h"
#include "libtrace/session/session.h"

struct thread_states_bpf {
	struct call_kinds *call_kinds;
	const volatile struct recording *recording;
	struct bpf_program *on_lock_wait, *on_lock_taken;
	struct bpf_map *departures;
	struct iterator_bpf read_threads, find_frozen;
	struct loss_bpf loss;
};
#define THREAD_STATES_BPF(skel)                                                                    \
	((struct thread_states_bpf){ &(skel)->rodata->call_kinds, &(skel)->bss->recording,         \
				     (skel)->progs.on_lock_wait, (skel)->progs.on_lock_taken,      \
				     (skel)->maps.departures, ITERATOR_BPF(skel, read_threads),    \
				     ITERATOR_BPF(skel, find_frozen), LOSS_BPF(skel) })

struct thread_states;

/* A part. It gives the session's writers a struct state_window. Reports its failure. */
struct thread_states *thread_states__new(struct session *session, struct thread_states_bpf bpf,
					 enum state_grouping grouping, int64_t top);

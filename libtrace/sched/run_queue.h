/* Sets up bpf/runqlat.bpf.c, for any tool that opens its skeleton. */
#pragma once

#include "bpf/abi/sched/runqlat.h"
#include "libtrace/kern/iterator.h"
#include "libtrace/session/session.h"

struct run_queue_bpf {
	bool *has_accounts;
	struct bpf_program *on_move;
	struct iterator_bpf meet_threads;
};
#define RUN_QUEUE_BPF(skel)                                                                        \
	((struct run_queue_bpf){ &(skel)->rodata->has_accounts, (skel)->progs.on_move,             \
				 ITERATOR_BPF(skel, meet_threads) })

/*
 * A part. With timestamps_only, or where the scheduler keeps no accounts, a wait whose start was
 * not seen counts as lost.
 */
void run_queue__new(struct session *session, struct run_queue_bpf bpf, bool timestamps_only);

struct run_queue_edges_bpf {
	bool *cuts_at_edges;
	struct iterator_bpf cut_open_waits;
};
#define RUN_QUEUE_EDGES_BPF(skel)                                                                  \
	((struct run_queue_edges_bpf){ &(skel)->rodata->cuts_at_edges,                             \
				       ITERATOR_BPF(skel, cut_open_waits) })

/*
 * A part. Records what lies within the trace of every wait, ended or not, so that the sum over the
 * trace's length is the mean number of threads that waited.
 */
void run_queue__cut_at_edges(struct session *session, struct run_queue_edges_bpf bpf);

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

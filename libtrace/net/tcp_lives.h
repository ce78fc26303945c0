/* The user side of bpf/tcplife.bpf.c. */
#pragma once

#include "bpf/abi/net/tcplife.h"
#include "libtrace/events/events.h"
#include "libtrace/kern/iterator.h"

struct tcp_lives_bpf {
	struct tcplife_config *config;
	struct events_bpf events;
	struct bpf_map *unowned, *closing;
	struct iterator_bpf find_holders;
};
#define TCP_LIVES_BPF(skel)                                                                        \
	((struct tcp_lives_bpf){ &(skel)->rodata->config, EVENTS_BPF(skel), (skel)->maps.unowned,  \
				 (skel)->maps.closing, ITERATOR_BPF(skel, find_holders) })

/* A part, which prints each struct tcp_life. It sets the configuration's only_targets. */
void tcp_lives__new(struct session *session, struct tcp_lives_bpf bpf,
		    const struct events_plan *plan);

/* Of the whole row: a word such as "closed" or "reset". */
extern const struct cell_type cell__tcp_ending;
/* Of 64 bits of bytes, in text. */
extern const struct cell_type cell__kilobytes;

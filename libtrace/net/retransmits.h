/*
 * Collects TCP retransmissions through bpf/tcpretrans.bpf.c, for any tool that opens its skeleton.
 * Every function reports its own failure.
 */
#pragma once

#include "libtrace/events/events.h"
#include "libtrace/kern/loss.h"
#include "libtrace/net/failed_sends.h"
#include "libtrace/net/flow.h"
#include "libtrace/net/retransmit.h"
#include "libtrace/net/socket_owners.h"

struct retransmits_bpf {
	struct retransmit_config *config;
	const volatile struct retransmit_totals *lost;
	struct bpf_map *flows;
	struct bpf_program *on_retransmit, *on_synack, *on_probe, *on_probe_return;
	struct events_bpf events;
	struct loss_bpf loss;
	struct socket_owners_bpf owners;
	struct failed_sends_bpf failed_sends;
};
#define RETRANSMITS_BPF(skel)                                                                      \
	((struct retransmits_bpf){                                                                 \
		&(skel)->rodata->retransmit_config, &(skel)->bss->retransmits_lost,                \
		(skel)->maps.retransmit_flows, (skel)->progs.on_retransmit,                        \
		(skel)->progs.on_synack, (skel)->progs.on_loss_probe,                              \
		(skel)->progs.on_loss_probe_return, EVENTS_BPF(skel), LOSS_BPF(skel),              \
		SOCKET_OWNERS_BPF(skel), FAILED_SENDS_BPF(skel) })

/* All zeroes counts every flow. */
struct retransmit_options {
	struct flow_options flows;
	int64_t max_flows; /* 0 for the default */
	bool by_port;	   /* a flow has nothing but its server's port, and no owner */
	bool stacks;
	bool new_data_probes;
	/*
	 * With columns, each struct retransmit_event is printed under the banner, in order, once
	 * its owner is settled. Without, the kernel adds them up by flow.
	 */
	const struct column *columns;
	const char *banner;
};

/* Call before session__start(). The session owns the result. */
struct retransmits *retransmits__new(struct session *session, struct retransmits_bpf bpf,
				     const struct retransmit_options *options);

/*
 * The totals since the start, with IPv4 flows before IPv6, and each by rising count. Only the last
 * report's are sure to be whole.
 */
int retransmits__read(struct retransmits *retransmits, struct retransmit_summary *ret_summary);

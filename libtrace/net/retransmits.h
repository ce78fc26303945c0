/*
 * Collects TCP retransmissions through bpf/tcpretrans.bpf.c, for any tool that opens its skeleton.
 * Every function reports its own failure.
 */
#pragma once

#include "libtrace/session/session.h"
#include "libtrace/net/retransmit.h"
#include "libtrace/net/flow.h"

#define RETRANSMIT_DEFAULT_FLOWS 16384

struct retransmit_options {
	struct flow_options flows;
	int64_t max_flows; /* 0 for the default */
	bool stacks;
	bool new_data_probes;
};

/* A negative result, which the handler has reported, ends the run. */
typedef int retransmit_handler(void *context, const struct retransmit_event *event);

struct retransmits;

/*
 * Call between opening the skeleton and session__start(). The handler gets the events in order,
 * each with its owner settled. Without one, the kernel adds them up by flow.
 */
struct retransmits *retransmits__new(struct session *session, const struct bpf_object *object,
				     const struct retransmit_options *options,
				     retransmit_handler *handler, void *context);
void retransmits__free(struct retransmits *retransmits);
DEFINE_OWNED(retransmits, retransmits__free)

/* The totals since the start. Only the last report's are sure to be whole. */
int retransmits__read(struct retransmits *retransmits, struct retransmit_summary *ret_summary);

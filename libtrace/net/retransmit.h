/* What a run saw of TCP retransmissions. */
#pragma once

#include <stdint.h>

#include "bpf/abi/net/retransmit.h"
#include "libtrace/base/pool.h"

struct flow_retransmits {
	struct flow flow;
	struct retransmit_flow_value seen;
	const char *service; /* NULL without --per-service; equal names have one address */
};

struct retransmit_summary {
	VEC(struct flow_retransmits) flows; /* one for each flow and owner; none for events */
	struct retransmit_totals recorded;  /* the sum of the flows, or of the events */
	struct retransmit_totals lost;	    /* found no room */
	uint64_t skipped;		    /* events of unknown size that the kernel withheld */
	uint64_t unseen; /* of those, failed segments that only its counter showed */
	struct pool services;
};

extern const char *const retransmit_kind_names[RETRANSMIT_KINDS];

uint64_t retransmit_totals__segments(const struct retransmit_totals *totals);
const char *retransmit_totals__commonest_kind(const struct retransmit_totals *totals);
void retransmit_totals__add(struct retransmit_totals *into, const struct retransmit_totals *from);

void retransmit_summary__done(struct retransmit_summary *summary);

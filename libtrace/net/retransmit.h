/* What a run saw of TCP retransmissions. */
#pragma once

#include <stdint.h>

#include "bpf/abi/net/retransmit.h"
#include "libtrace/base/vec.h"

struct flow_retransmits {
	struct flow flow;
	struct retransmit_flow_value seen;
};

struct retransmit_summary {
	VEC(struct flow_retransmits) flows; /* one for each flow and owner; none for events */
	struct retransmit_totals recorded;  /* the sum of the flows, or of the events */
	struct retransmit_totals lost;	    /* found no room */
	uint64_t skipped;		    /* events of unknown size that the kernel withheld */
};

extern const char *const retransmit_kind_names[RETRANSMIT_KINDS];

uint64_t retransmit_totals__segments(const struct retransmit_totals *totals);
void retransmit_totals__add(struct retransmit_totals *into, const struct retransmit_totals *from);

void retransmit_summary__done(struct retransmit_summary *summary);
#define OWNED_RETRANSMIT_SUMMARY __attribute__((cleanup(retransmit_summary__done)))

#include "libtrace/net/retransmit.h"

const char *const retransmit_kind_names[RETRANSMIT_KINDS] = {
	[RETRANSMIT_TIMEOUT] = "timeout", [RETRANSMIT_FAST] = "fast",
	[RETRANSMIT_PROBE] = "probe",	  [RETRANSMIT_SYN] = "syn",
	[RETRANSMIT_SYNACK] = "synack",
};

uint64_t retransmit_totals__segments(const struct retransmit_totals *totals)
{
	uint64_t sum = 0;

	for (int kind = 0; kind < RETRANSMIT_KINDS; kind++)
		sum += totals->segments[kind];
	return sum;
}

const char *retransmit_totals__commonest_kind(const struct retransmit_totals *totals)
{
	/* A flow with no segments has sent only probes with new data. */
	int best = RETRANSMIT_PROBE;

	for (int kind = 0; kind < RETRANSMIT_KINDS; kind++) {
		if (totals->segments[kind] > totals->segments[best])
			best = kind;
	}
	return retransmit_kind_names[best];
}

void retransmit_totals__add(struct retransmit_totals *into, const struct retransmit_totals *from)
{
	for (int kind = 0; kind < RETRANSMIT_KINDS; kind++)
		into->segments[kind] += from->segments[kind];
	into->events += from->events;
	into->failed += from->failed;
}

void retransmit_summary__done(struct retransmit_summary *summary)
{
	VEC_DONE(&summary->flows);
	pool__done(&summary->services);
}

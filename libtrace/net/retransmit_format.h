/* Retransmissions as text, JSON and Prometheus counters. */
#pragma once

#include <stdio.h>

#include "libtrace/io/prom.h"
#include "libtrace/net/retransmit.h"

struct retransmit_style {
	bool mark_probes; /* -l */
	bool sequence;	  /* -s */
	bool extension;	  /* -e */
};

/* Where and when, in nanoseconds since the Unix epoch. An event has only an end. */
struct retransmit_origin {
	const char *host;
	uint64_t start_ns, end_ns;
};

void retransmit__print_header(const struct retransmit_style *style, FILE *out);
/* The stack is leaf first and ends in NULL, or is NULL when stacks were not asked for. */
void retransmit__print_text(const struct retransmit_event *event, const char *const *stack,
			    const struct retransmit_origin *origin,
			    const struct retransmit_style *style, FILE *out);
void retransmit__print_json(const struct retransmit_event *event, const char *const *stack,
			    const struct retransmit_origin *origin, FILE *out);

/* IPv4 before IPv6, and each by rising count. */
void retransmit_summary__sort(struct retransmit_summary *summary);
void retransmit_summary__print_text(const struct retransmit_summary *summary,
				    const struct retransmit_style *style, FILE *out);
/* A line for each flow. A line with no flow holds what was lost, or says that nothing happened. */
void retransmit_summary__print_json(const struct retransmit_summary *summary,
				    const struct retransmit_origin *origin, FILE *out);
void retransmit_summary__add_metrics(const struct retransmit_summary *summary, uint64_t observed_ns,
				     struct prom *prom);

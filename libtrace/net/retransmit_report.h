/* A run's retransmissions by flow or by port, in each format. */
#pragma once

#include "libtrace/io/columns.h"
#include "libtrace/net/retransmit.h"
#include "libtrace/session/session.h"

struct retransmit_report {
	struct retransmit_summary summary;
	struct retransmit_totals all; /* recorded or lost */
	struct session_window window;
	const struct label_options *labels;
	const struct column
		*columns; /* of a struct flow_retransmits; in text, only with `extension` */
	bool counts; /* else the events have been printed, and only their loss is left to write */
	bool by_port, extension;
};

/* Text, JSON and Prometheus. */
extern const struct writer retransmit_writers[];

/* The closing lines, on stderr. Lost flows matter only if an output `shows_flows`. */
void retransmit_report__tell(const struct retransmit_report *report, bool shows_flows,
			     const struct target_options *targets);

/* Whose port a flow has kept under by_port: "server" for this host's own, or "client". */
static inline const char *flow__role(const struct flow *flow)
{
	return flow->local_port ? "server" : "client";
}

/* The Prometheus writer's. */
int retransmit_report__write_metrics(struct output *output, const void *data);

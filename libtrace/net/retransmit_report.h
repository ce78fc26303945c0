/* Writes a run's retransmissions to its output: each as it happens, or totals at the end. */
#pragma once

#include "libtrace/net/retransmit_format.h"
#include "libtrace/net/retransmits.h"

struct retransmit_report_options {
	struct retransmit_options collect;
	struct retransmit_style style;
	bool count;
};

/* Starts the session and runs it to its end. Returns what session__finish() does. */
int retransmit_report__run(struct session *session, const struct bpf_object *object,
			   const struct retransmit_report_options *options);

/* The whole run of bpf/funclatency.bpf.c. */
#pragma once

#include "libtrace/probe/probes.h"
#include "libtrace/hist/histograms.h"

/* Joins the probes to the session and runs it. Returns what a tool's run() should. */
int latency_report__run(struct probes *probes, struct session *session,
			const struct bpf_object *object, struct hist_bpf bpf,
			const struct hist_options *options, bool by_function);

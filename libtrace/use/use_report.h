/* The whole run of usecheck. */
#pragma once

#include "libtrace/hist/hist_collector.h"

/* The objects of runqlat, biolatency, tcpretrans and unwanted.bpf.c, opened in the session. */
struct use_probes {
	const struct bpf_object *run_queue, *disks, *retransmits, *unwanted;
	struct hist_bpf waits, requests;
};

/* Why this process cannot trace, in a few words, or NULL. */
const char *use_report__obstacle(const struct session_options *options);

/*
 * Both start the session and finish it, and return what a tool's run() should. The cgroup may be
 * NULL. The first returns USE_PROBES_FAILED, having said why, if it got no further than its probes.
 */
#define USE_PROBES_FAILED 1
int use_report__run_traced(struct session *session, const char *cgroup,
			   const struct use_probes *probes);
int use_report__run_untraced(struct session *session, const char *cgroup, const char *reason);

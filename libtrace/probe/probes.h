/* The probes of one run, for a tool whose BPF object includes bpf/lib/probe/probe.bpf.h. */
#pragma once

#include "libtrace/probe/follow/heirs.h"
#include "libtrace/probe/follow/open_calls.h"
#include "libtrace/probe/follow/return_sites.h"

struct probes_bpf {
	struct attach_bpf attach;
	struct follow_bpf follow;
	struct heirs_bpf heirs;
	struct return_sites_bpf return_sites;
	struct open_calls_bpf calls;
};
#define PROBES_BPF(skel)                                                                           \
	((struct probes_bpf){ ATTACH_BPF(skel), FOLLOW_BPF(skel), HEIRS_BPF(skel),                 \
			      RETURN_SITES_BPF(skel), OPEN_CALLS_BPF(skel) })

struct probes {
	const struct attacher *attacher;
	struct probes_bpf bpf;
	char banner[512]; /* complete once the probes are attached */
	/* 1 << enum loss_kind, for each that the tool's report tells. */
	unsigned int reported_losses;
};

/*
 * Makes the plan, which must outlive the session, and the parts that carry it out. NULL with errno,
 * which is reported.
 */
struct probes *probes__new(struct session *session, struct probes_bpf bpf, struct probe_plan *plan);

/* session__run(), with the first and last lines of BCC's probe tools. */
int probes__run(const struct probes *probes);

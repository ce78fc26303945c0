/* Attaches the programs of bpf/lib/probe/probe.bpf.h to a plan's sites. */
#pragma once

#include "libtrace/probe/kernel/links.h"
#include "libtrace/probe/plan/plan.h"
#include "libtrace/session/session.h"

struct attach_bpf {
	/* For a start, an end and a return. Where one is NULL, the first serves. */
	struct bpf_program *programs[ATTACH_METHODS][3];
	struct bpf_map *sites, *places, *stub_site;
	struct probe_config *config;
};
#define ATTACH_BPF(skel)                                                                           \
	((struct attach_bpf){                                                                      \
		{ [ATTACH_PERF] = { (skel)->progs.probe_perf },                                    \
		  [ATTACH_KPROBES] = { (skel)->progs.probe_kprobes },                              \
		  [ATTACH_UPROBES] = { (skel)->progs.probe_uprobes },                              \
		  [ATTACH_SHARED] = { (skel)->progs.probe_perf },                                  \
		  [ATTACH_TRAMPOLINE] = { (skel)->progs.probe_fentry,                              \
					  (skel)->progs.probe_fentry_end,                          \
					  (skel)->progs.probe_fexit },                             \
		  [ATTACH_RAW] = { (skel)->progs.probe_raw, (skel)->progs.probe_raw_end },         \
		  [ATTACH_TRACEPOINT] = { (skel)->progs.probe_tracepoint } },                      \
		(skel)->maps.probe_sites,                                                          \
		(skel)->maps.probe_places,                                                         \
		(skel)->maps.probe_stub_site,                                                      \
		&(skel)->rodata->probe_config })

struct attacher {
	struct session *session;
	struct probe_plan *plan;
	struct attach_bpf bpf;
	struct probe_links links;
	size_t attached; /* points of the start's side */
	struct uprobe_events *events;
	int stub_target_fds[2]; /* for kprobe programs and for tracepoints'; 0 until needed */
	atomic_bool has_given_up;
};

/*
 * A part that attaches the points that do not follow their target. Those that the kernel refuses
 * are left out with a warning, unless it refuses them all. NULL with errno, which is reported.
 */
struct attacher *attacher__new(struct session *session, struct attach_bpf bpf,
			       struct probe_plan *plan);

/* Takes every probe out for good, while the run goes on. Any thread may call it. */
void attacher__give_up(struct attacher *attacher);

struct shared_event {
	int id; /* as uprobe_events.h gives it */
	uint32_t number;
};

/* A VEC. */
struct event_ids {
	struct shared_event *items;
	size_t count, capacity;
};

/* What to attach of the points that follow their target. */
struct attach_request {
	const struct binary *binary;
	struct event_ids *ret_events; /* under ATTACH_SHARED, to be given tickets */
	uint32_t tgid;		      /* otherwise, the one process */
	uint64_t owner;
	bool is_repeated; /* so the points that are left out have been reported */
};

/* Tells the programs of the sites from `first` on. */
int attacher__store_sites(const struct attacher *attacher, size_t first);
/* -ESRCH is not reported. */
int attacher__add_file(struct attacher *attacher, const struct attach_request *request);
/* Undoes that under ATTACH_SHARED, once no process has a ticket, and empties the list. */
void attacher__remove_events(struct attacher *attacher, uint64_t owner, struct event_ids *events);
/* Under ATTACH_UPROBES, cleans the processes that have forked from the probed ones. */
void attacher__sweep(struct attacher *attacher);
/*
 * Gives a SITE_IN_CALLER site one more place, which is released with the point's process. Returns
 * 0, or a negative errno that is not reported.
 */
int attacher__add_return(struct attacher *attacher, struct probe_point point, uint32_t site);

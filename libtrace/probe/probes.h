/*
 * The probes of one run, for a tool whose BPF object includes bpf/lib/probe/probe.bpf.h. Every
 * function reports its own failure.
 */
#pragma once

#include "libtrace/session/session.h"
#include "libtrace/probe/follow/follower.h"
#include "libtrace/probe/follow/heirs.h"
#include "libtrace/probe/follow/user_calls.h"

struct probes {
	struct probe_plan plan;
	struct probe_links links;
	struct follower *follower;
	struct heirs heirs;
	struct user_calls *user_calls;
	struct session *session;
	const struct bpf_object *object;
	char banner[512]; /* complete once the probes are attached */
	/* 1 << enum loss_kind, for each that the tool's report tells. */
	unsigned int reported_losses;
};

/*
 * Call it before making the session. It reports mistakes of syntax. With --list it prints the
 * probes, and returns CLI_FINISHED. --check with no pattern is given one.
 */
int probes__new(struct probe_options *options, const struct session_options *session_options,
		struct probes **ret_probes);
void probes__free(struct probes *probes);
DEFINE_OWNED(probes, probes__free)

/* Finds the probes and configures the object. The session attaches them as it starts. */
int probes__join(struct probes *probes, struct session *session, const struct bpf_object *object);

/* Takes and returns the run's result, and ends text on stdout as BCC does. */
int probes__finish(const struct probes *probes, int result);

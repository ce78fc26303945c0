/*
 * One run of a tracing tool: its targets, BPF objects, event loop, output and end.
 * Every function here reports its own failure, and returns a negative errno or NULL with errno.
 */
#pragma once

#include <bpf/libbpf.h>
#include <stdio.h>

#include "bpf/abi/kern/iterator.h" /* skeletons need these two */
#include "bpf/abi/session/recording.h"
#include "libtrace/base/owned.h"
#include "libtrace/cli/cli.h"
#include "libtrace/io/outputs.h"
#include "libtrace/kern/load.h"
#include "libtrace/kern/loss.h"
#include "libtrace/session/schedule.h"
#include "libtrace/sys/loop.h"
#include "libtrace/target/filter_bpf.h"
#include "libtrace/target/label_options.h"
#include "libtrace/target/targets.h"

struct session_options {
	struct schedule schedule;
	struct target_options targets;
	struct label_options labels;
	struct output_options output;
	int64_t ready_fd; /* 0 for none */
	const char *btf_path;
	bool check;
};

/* The rows that every tracing tool ends with. */
#define OPTS_SESSION(options)                                                                      \
	CLI_HEADING("General"),                                                                    \
		CLI_RANGE(0, "ready-fd", "N", &(options)->ready_fd, 1, INT32_MAX,                  \
			  "write a newline to N and close it once tracing has begun"),             \
		CLI_FLAG(0, "check", &(options)->check,                                            \
			 "say what this host supports, and trace nothing"),                        \
		CLI_STRING(0, "btf", "FILE", &(options)->btf_path,                                 \
			   "types for a kernel that has no BTF of its own"),                       \
		CLI_REFUSED("ebpf", NULL, "use 'bpftool prog dump' on the running tool")

struct session;

/* Checks the targets and the output, and takes over the signals that end a run. */
struct session *session__new(const struct session_options *options);
void session__free(struct session *session);
DEFINE_OWNED(session, session__free)

/* What the session needs of a skeleton. The last three are zeroes if the object lacks them. */
struct session_bpf {
	void *skel;
	struct load_bpf load;
	volatile struct recording *recording;
	struct filter_bpf filter;
	struct loss_bpf loss;
	struct thread_state_bpf threads;
};
// clang-format off
#define SESSION_BPF(s, name)                                                                       \
	((struct session_bpf){ .load = LOAD_BPF(s), .skel = s, .recording = &(s)->bss->recording,   \
		name##__with_filter_ids(.filter = FILTER_BPF(s), .loss = LOSS_BPF(s),)             \
		name##__with_thread_hash(.threads = THREAD_STATE_BPF(s)) })
// clang-format on

/* Opens a skeleton, such as runqlat_bpf, which the session then owns. There may be several. */
#define SESSION_OPEN(session, name)                                                                \
	({                                                                                         \
		struct name *skel_ = name##__open_opts(session__open_options());                   \
		session__adopt(session, skel_ ? &SESSION_BPF(skel_, name) : NULL) ? NULL : skel_;  \
	})
const struct bpf_object_open_opts *session__open_options(void);
int session__adopt(struct session *session, const struct session_bpf *bpf);

/*
 * The steps of the run that a part joins; any may be NULL. A part takes those that it needs as
 * arguments, so it is made after them: it starts after they do, and stops and is freed before.
 */
struct part {
	/* Oldest part first. */
	int (*loaded)(void *self);   /* maps exist; nothing is attached */
	int (*attached)(void *self); /* recording begins next: attach by hand here */
	int (*started)(void *self);  /* recording has begun; --ready-fd has not fired */

	/* Newest part first. */
	int (*stopped)(void *self); /* recording has ended; the last report comes next */
	int (*report)(void *self);  /* a report is due, for session__window() */
	void (*free)(void *self);   /* everything is detached; the maps still exist */

	/*
	 * Probing must end: remove whatever was attached by hand, and attach nothing more. Called
	 * once, between session__start()'s beginning and the return of session__finish() or of a
	 * failed start. It may run on another thread, beside any other step or callback, or before
	 * `attached`. It must not write to the output.
	 */
	void (*detach)(void *self);
	void (*progress)(void *self, char *text, size_t size); /* for the terminal's line */
};
/* The session owns `self` from here on. Returns it. */
void *session__own(struct session *session, const struct part *part, void *self);
/*
 * Takes a link that was attached by hand, and destroys it with the skeletons' own: after the
 * `stopped` step. Returns -errno for NULL, and does not report it.
 */
int session__keep_link(struct session *session, struct bpf_link *link);

/* Calls back from session__wait() whenever fd is readable. A negative result ends the run. */
void session__watch(struct session *session, int fd, int (*on_ready)(void *context), void *context);
/* Calls back from session__wait() at a period, up to an eighth late to share a wake-up. */
void session__every(struct session *session, uint64_t period_ns, int (*on_tick)(void *context),
		    void *context);
/* The same, but not before the monotonic time that the caller keeps in *rest_end_ns. */
void session__every_after(struct session *session, uint64_t period_ns, const uint64_t *rest_end_ns,
			  int (*on_tick)(void *context), void *context);
/* For taking samples, which must not fall into step with other ticks. */
void session__sample_every(struct session *session, uint64_t period_ns,
			   int (*on_tick)(void *context), void *context);

/*
 * Starts, has the parts report whenever that is due, and finishes. Returns what a tool's run()
 * should. A tool with other needs writes that loop from the three steps below.
 */
int session__run(struct session *session, const char *banner);

/*
 * Loads, attaches, starts recording, prints the banner, fires --ready-fd and lets the command run.
 * The banner goes to the output if that is text, else to a terminal's stderr. It may be NULL.
 * With --check it ends after attaching, and returns CLI_FINISHED.
 */
int session__start(struct session *session, const char *banner);

/*
 * Runs the loop. Returns 1 when a report is due, 0 once the last one has been written, or a
 * negative errno. It first flushes the report before. Recording stops before the last report.
 */
int session__wait(struct session *session);
/* Makes the next report the last. */
void session__end(struct session *session);
/* Whether a callback with much to do should return to the loop, and leave the rest for later. */
bool session__is_ending(const struct session *session);
bool session__is_last_report(const struct session *session);

/* The span that the due report covers, in nanoseconds since the Unix epoch. */
struct session_window {
	uint64_t start_ns, end_ns;
};
struct session_window session__window(const struct session *session);

struct outputs *session__outputs(const struct session *session);
const struct session_options *session__options(const struct session *session);

/* Call before session__start() to use service_key_always() even without --per-service. */
int session__name_services(struct session *session);
/*
 * The name for a key from bpf/lib/target/service.bpf.h, even if its cgroup has ended; NULL for 0.
 * Several keys may give one name, as after a restart, so merge by name. It is good until the loop's
 * next turn: through a report or a callback. A key is good at least to the report after next.
 */
const char *session__service(struct session *session, uint64_t key);
/* The same under --per-service, but "[unknown]" for 0. Without that option, NULL. */
const char *session__service_label(struct session *session, uint64_t key);
/* `service` unless the key is 0, then those of --label. Good for as long. */
struct labels session__labels(struct session *session, uint64_t key);
/* Grows whenever running processes may have joined the target with no event of their own. */
uint64_t session__target_changes(const struct session *session);

/* 0 if the run has no command. */
uint32_t session__command_tgid(const struct session *session);
/* Makes the command wait between its loader's steps until this says yes: see loading.h. */
void session__hold_command(struct session *session, bool (*is_loaded)(void *context),
			   void *context);

/*
 * Takes the result of the report loop. Commits the output unless that failed, and returns what
 * run() should: the error, the command's exit status, or 0.
 */
int session__finish(struct session *session, int err);

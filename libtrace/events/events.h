/* A line for each event that bpf/lib/events/events.bpf.h sends, and an account of those dropped. */
#pragma once

#include "bpf/abi/events/events.h"
#include "libtrace/io/columns.h"
#include "libtrace/session/ring.h"

struct events_bpf {
	struct bpf_map *ring;
	struct loss_bpf loss;
};
#define EVENTS_BPF(skel) ((struct events_bpf){ (skel)->maps.events, LOSS_BPF(skel) })

/* Text and JSON. A tool that also has reports gives the session their table in its place. */
extern const struct writer event_writers[];

/* The rows that follow a tool's own output options. The letters are as for OPTS_TARGET. */
#define OPTS_EVENT_TOOL(options, tid_letter, cgroup_letter)                                        \
	OPT_JSON(&(options)->output), OPTS_OUTPUT(&(options)->output),                             \
		OPTS_LABELS(&(options)->labels),                                                   \
		OPTS_TARGET(&(options)->targets, tid_letter, cgroup_letter), OPTS_SESSION(options)

/* Of the column that --per-service adds to text. */
#define SERVICE_WIDTH 24

/* For events that begin with a struct event_head. A heading may be NULL. */
#define COLUMN_PID(heading) COLUMN(struct event_head, tgid, heading, -7, "pid", cell__unsigned)
#define COLUMN_TID(heading) COLUMN(struct event_head, tid, heading, -7, "tid", cell__unsigned)
#define COLUMN_COMM(heading) COLUMN(struct event_head, comm, heading, -16, "comm", cell__text)

struct events_plan {
	/* It must outlive the run. JSON has schema, tool, host and time before these, and any
	 * labels after. Text has the service first. */
	const struct column *columns;
	size_t service_offset; /* of a row's service key, if it has no struct event_head */
	const char *banner;    /* or NULL. It precedes the headings, so give session__run() none */
	const char *remedy;    /* for drops, such as "narrow them with --where"; or NULL */
	bool is_csv;	       /* the text is */

	bool counts_unpaired; /* as lost: each LOSS_UNPAIRED is an event */
	bool tells_of_skips;  /* a run that the kernel skipped may have been an event */

	/*
	 * If given, it gets each event in place of the outputs. It passes that to events__print()
	 * now, or a copy later, as when its stack or owner has come, or never. A part that holds
	 * events calls events__drain() in its `stopped` step, and then lets them all go.
	 */
	ring_handler *handler;
	void *context;

	bool leaves_summary; /* to another part, which says so if there were no events */
	bool leaves_loss;    /* to another part; then no event is given up after a signal, either */
};

struct events;

/*
 * Call before session__start(). The session owns the result, which is never NULL. Its report prints
 * the last events, so the parts that its columns need, and that sum up after it, are made before.
 */
struct events *events__new(struct session *session, struct events_bpf bpf,
			   const struct events_plan *plan);

/* The row begins with its time, as bpf_ktime_get_ns() gave it. Fails when no output is left. */
int events__print(struct events *events, const void *row);
/* Handles what the ring holds now. */
int events__drain(struct events *events);

/* Takes in slow spans, has the recorder explain them, and writes them and their summary. */
#pragma once

#include "libtrace/path/recorder.h"
#include "libtrace/path/span_output.h"

struct triggers_bpf {
	struct bpf_map *ring, *seen;
	volatile struct trigger_control *control;
	__u64 *slower_ns;
};
#define TRIGGERS_BPF(s)                                                                            \
	((struct triggers_bpf){ (s)->maps.triggers, (s)->maps.spans_seen,                          \
				&(s)->bss->trigger_control, &(s)->rodata->slower_ns })

struct spans;

/* What kind of span is timed. */
struct span_source {
	const char *noun;
	struct triggers_bpf bpf; /* zeroes for a command, which is one span */
	/* Sets the title and `what`, with the pool's strings. It may complete the trigger. */
	void (*describe)(void *context, struct span *span, struct pool *strings);
	/* Offers the spans that no trigger will tell of, once recording has ended. May be NULL. */
	int (*finish)(void *context, struct spans *spans);
	void *context;
};

/* A part. Make it before the one that ends the spans, so that it stops after that. */
struct spans *spans__new(struct session *session, struct recorder *recorder,
			 const struct recorder_options *options, struct span_source source);

/* Counts a slow span that did not come by the ring, and explains it if there is time. */
int spans__offer(struct spans *spans, const struct trigger *trigger);
/* Explains, if there is time, one that is still open and will be counted later. */
int spans__preview(struct spans *spans, const struct trigger *trigger);
/* Words for the summary on what could not be timed, or NULL. It takes them over. */
void spans__set_unlisted(struct spans *spans, char *text);

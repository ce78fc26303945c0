/* What a stack tool measured: all that the formats need, and nothing about how it was captured. */
#pragma once

#include <stddef.h>

#include "libtrace/io/labels.h"
#include "libtrace/profile/frame.h"
#include "libtrace/profile/stack_filter.h"

struct task_stacks {
	/* Or a marker that stands for no task, such as "[lost]" or "[irq]"; the ids are then 0. */
	const char *comm;
	uint32_t tgid, tid;
	const struct stack *kernel, *user; /* NULL for a half that is absent or was not asked for */
};

static inline bool task_stacks__is_truncated(const struct task_stacks *task)
{
	return (task->user && task->user->truncated) || (task->kernel && task->kernel->truncated);
}

/* Samples that print alike may repeat: each format merges them. */
struct sample {
	const struct labels *labels; /* may be NULL */
	uint64_t weight;
	uint64_t tag; /* the tool's own way to split samples, such as by time; usually 0 */
	/* At least one. In a layout with wakers, each task was woken by the next. */
	size_t hops;
	const struct task_stacks *tasks;
};

/* Each is named after what it prints, and follows one BCC tool's text and folded output. */
enum stack_layout {
	STACK_LAYOUT_SAMPLES, /* profile */
	STACK_LAYOUT_WAITS,   /* offcputime */
	STACK_LAYOUT_WAKER,   /* wakeuptime: the waker's stacks, and the task's name alone */
	STACK_LAYOUT_CHAIN,   /* offwaketime */
	STACK_LAYOUT_EVENTS,  /* stackcount */
};

/* How many of a sample's tasks it shows, at most. */
static inline size_t stack_layout__hops(enum stack_layout layout)
{
	return layout == STACK_LAYOUT_CHAIN ? SIZE_MAX : layout == STACK_LAYOUT_WAKER ? 2 : 1;
}

enum stack_unit {
	STACK_UNIT_SAMPLES,
	STACK_UNIT_NS, /* printed as microseconds, rounded after merging */
	STACK_UNIT_EVENTS,
	STACK_UNIT_BYTES,
};

/* What a sample's tag means to the formats. */
enum stack_tag_use {
	STACK_TAG_IGNORED,
	STACK_TAG_EVENT, /* 0 for the profile's event, 1 for the one that it is divided by */
	STACK_TAG_TIME,	 /* bpf/abi/stacks/time_tag.h: when and where the sample was taken */
};

/* The event of a profile in nanoseconds that holds time on the CPU as well as off it. */
#define STACK_EVENT_WALL "wall"
/* The same, but only what lay on a critical path. */
#define STACK_EVENT_CRITICAL "critical"

/* Makes a profile's samples one at a time. What one points to lasts until the next is made. */
struct sample_source {
	struct sample (*make)(void *context, size_t index);
	void *context;
};

struct stack_profile {
	enum stack_layout layout;
	enum stack_unit unit;
	/* Read these with stack_profile__sample(). */
	const struct sample *samples; /* unless there is a source */
	struct sample_source source;
	const uint32_t *kept; /* the indexes of those that a filter left, or NULL for all */
	size_t count;

	const char *tool, *host, *command_line;
	uint64_t start_ns, end_ns; /* since the Unix epoch */
	const char *event;	   /* what was sampled or counted, or NULL */
	uint64_t period_ns;	   /* CPU time that one sample stands for, or 0 */
	/* Parts of the total weight, which is the samples' and what a filter dropped. */
	uint64_t lost, sampled, truncated, dropped;
	const char *dropped_shares; /* in words; NULL without a filter */

	enum stack_tag_use tag_use;
	const char *divisor_event; /* STACK_TAG_EVENT only */
};

/* Its tasks and stacks last until the next call; its labels and frames, as long as the profile. */
static inline struct sample stack_profile__sample(const struct stack_profile *profile, size_t index)
{
	index = profile->kept ? profile->kept[index] : index;
	return profile->source.make ? profile->source.make(profile->source.context, index)
				    : profile->samples[index];
}

static inline bool stack_profile__has_cpu_time(const struct stack_profile *profile)
{
	return profile->unit == STACK_UNIT_SAMPLES && profile->period_ns;
}

/* The flags that change how stacks print. */
struct stack_style {
	bool delimited;	  /* -d */
	bool annotations; /* -a */
	bool addresses;	  /* -A */
	bool offsets;	  /* -s */
	bool per_process; /* stackcount -P */
	bool per_service; /* the label of that name is the root */
	bool pids;
	bool brief;
	struct stack_filter filter;
};

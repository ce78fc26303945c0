/* --stacks in an event tool: the user side of bpf/lib/events/event_stack.bpf.h. */
#pragma once

#include "bpf/abi/events/event_stack.h"
#include "libtrace/events/events.h"
#include "libtrace/stacks/stack_cell.h"

/* All zeroes is a run without stacks. */
struct event_stacks {
	bool are_wanted;
	struct stack_options options;
	struct stack_capture *capture;
	struct bpf_map *kept;
	struct event_stack in_hand; /* of the row that is being printed */
};

/* The letters -U and -K are taken in some of these tools. */
#define OPTS_STACKS_OF_EVENTS(stacks, help)                                                        \
	CLI_FLAG(0, "stacks", &(stacks)->are_wanted, help),                                        \
		CLI_CHOICE(0, "user-stacks-only", &(stacks)->options.halves, STACKS_USER,          \
			   "the same, without kernel frames"),                                     \
		CLI_CHOICE(0, "kernel-stacks-only", &(stacks)->options.halves, STACKS_KERNEL,      \
			   "the same, without user frames")

/* As cell__event_stack, but of a struct event_stack_ids. */
extern const struct cell_type cell__stack_ids;
#define COLUMN_STACK(row_type, key, stacks)                                                        \
	COLUMN(row_type, stack, NULL, 0, key, cell__stack_ids, .context = (stacks),                \
	       .when = &(stacks)->are_wanted)

/*
 * Opens NAME_bpf, or NAME_stacks_bpf if stacks are wanted. Gives -errno if that fails, and else the
 * value of the last argument, in which `skel` is the skeleton.
 */
#define WITH_EVENT_SKELETON(session, name, stacks, ...)                                            \
	(event_stacks__choose(stacks) ? ({                                                         \
		struct name##_stacks_bpf *skel = SESSION_OPEN(session, name##_stacks_bpf);         \
		if (skel)                                                                          \
			event_stacks__start(stacks, session, STACKS_BPF(skel),                     \
					    skel->maps.kept_stacks);                               \
		skel ? (__VA_ARGS__) : -errno;                                                     \
	})                                                                                         \
				      : ({                                                         \
						struct name##_bpf *skel =                          \
							SESSION_OPEN(session, name##_bpf);         \
						skel ? (__VA_ARGS__) : -errno;                     \
					}))

/* Settles are_wanted, and returns it. */
bool event_stacks__choose(struct event_stacks *stacks);
/* Call before events__new(), whose plan then leaves the summary to this. */
void event_stacks__start(struct event_stacks *stacks, struct session *session,
			 struct stacks_bpf bpf, struct bpf_map *kept);
/* Runs the session with that stream of events. The handler's context is its struct events **. */
int event_stacks__run(const struct event_stacks *stacks, struct session *session,
		      struct events_bpf bpf, struct events_plan plan);

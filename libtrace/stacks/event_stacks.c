#include "libtrace/stacks/event_stacks.h"

#include <bpf/bpf.h>

bool event_stacks__choose(struct event_stacks *stacks)
{
	return stacks->are_wanted |= stacks->options.halves != STACKS_BOTH;
}

static int hold_kept(void *context)
{
	struct event_stacks *stacks = context;
	int fd = bpf_map__fd(stacks->kept);
	uint32_t left = 2 * bpf_map__max_entries(stacks->kept); /* a deletion restarts the walk */
	struct event_stack_ids stack;
	uint64_t key;

	for (void *previous = NULL; left-- && !bpf_map_get_next_key(fd, previous, &key);
	     previous = &key) {
		if (bpf_map_lookup_elem(fd, &key, &stack))
			continue;
		stack_store__hold(&stacks->capture->tally.store, stack.kernel);
		stack_store__hold(&stacks->capture->tally.store, stack.user);
	}
	return 0;
}

void event_stacks__start(struct event_stacks *stacks, struct session *session,
			 struct stacks_bpf bpf, struct bpf_map *kept)
{
	stacks->capture = stack_capture__new(session, bpf, &stacks->options);
	stacks->kept = kept;
	stacks->capture->hooks = (struct stack_hooks){ .hold = hold_kept, .context = stacks };
}

static void find_stack(const struct cell *cell)
{
	struct event_stacks *stacks = cell->column->context;
	const struct event_stack_ids *ids = cell->field;

	stacks->in_hand = event_stack__find(stacks->capture, ids->kernel, ids->user, ids->was_lost);
}

static struct cell in_hand(const struct cell *cell)
{
	struct cell named = *cell;

	named.field = &((const struct event_stacks *)cell->column->context)->in_hand;
	return named;
}

static void print_stack(const struct cell *cell, FILE *out)
{
	struct cell named = in_hand(cell);

	cell__event_stack.print_below(&named, out);
}

static void write_stack(const struct cell *cell, struct json *json)
{
	struct cell named = in_hand(cell);

	cell__event_stack.write(&named, json);
}

const struct cell_type cell__stack_ids = { .prepare = find_stack,
					   .print_below = print_stack,
					   .write = write_stack };

int event_stacks__run(const struct event_stacks *stacks, struct session *session,
		      struct events_bpf bpf, struct events_plan plan)
{
	struct events *events;

	plan.context = &events;
	plan.leaves_summary = stacks->are_wanted;
	events = events__new(session, bpf, &plan);
	return session__run(session, NULL);
}

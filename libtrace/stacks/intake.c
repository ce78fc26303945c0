#include "libtrace/stacks/intake.h"

#include <bpf/bpf.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/session/ring.h"
#include "libtrace/stacks/stack_snapshot.h"

static void unpack_stack(const struct stack_message_head *message, struct raw_stack *stack)
{
	stack->flags = message->flags & ~STACK_IS_UNFINISHED;
	stack->listing = message->listing;
	stack->count = MIN(message->count, MAX_STACK_WORDS);
	memcpy(stack->words, message + 1, stack->count * sizeof(uint64_t));
}

static void define_stack(struct stack_capture *capture, const struct stack_message_head *message,
			 struct raw_stack *stack)
{
	struct runtime_thread thread = { message->tgid, message->tid, message->address_space, 0 };
	const struct stored_stack *kept = stack_capture__keep(capture, stack, &thread);

	if (kept)
		stack_store__define(&capture->tally.store, message->head.id, kept);
}

/* With no state, the ring had no room for the snapshot's end, and its first frames must do. */
static void finish_snapshot(struct stack_capture *capture, struct stack_snapshot **snapshot,
			    const struct unwind_state *state)
{
	struct raw_stack_buffer buffer;

	if (!*snapshot)
		return;
	unpack_stack(stack_snapshot__origin(*snapshot), &buffer.stack);
	if (state)
		stack_snapshot__walk(*snapshot, capture->code_maps, &capture->config, *state,
				     &buffer.stack);
	define_stack(capture, stack_snapshot__origin(*snapshot), &buffer.stack);
	stack_snapshot__free(TAKE_PTR(*snapshot));
}

static bool translate_key(struct stack_capture *capture, const struct stack_key *key,
			  struct tally_key *ret_key)
{
	ret_key->tag = key->tag;
	ret_key->service = key->service;
	return tally__translate(&capture->tally, &key->task, &ret_key->task) &&
	       tally__translate(&capture->tally, &key->peer, &ret_key->peer);
}

static void finish_cut_snapshots(struct stack_capture *capture, const struct stack_key *key)
{
	VEC_FOR_EACH(&capture->snapshots, snapshot) {
		uint64_t id = *snapshot ? stack_snapshot__origin(*snapshot)->head.id : 0;

		if (id && (id == key->task.user || id == key->peer.user))
			finish_snapshot(capture, snapshot, NULL);
	}
}

static void add_weight(struct stack_capture *capture, struct stack_key key, uint64_t weight)
{
	struct tally_key translated;

	if (capture->hooks.inspect)
		capture->hooks.inspect(capture->hooks.context, &key);
	if (!translate_key(capture, &key, &translated)) {
		finish_cut_snapshots(capture, &key);
		if (!translate_key(capture, &key, &translated)) {
			capture->tally.overflow.stacks += weight;
			return;
		}
	}
	tally__add(&capture->tally, &translated, weight);
}

static void take_stack(struct stack_capture *capture, const struct stack_message_head *message)
{
	struct raw_stack_buffer buffer;

	if (!(message->flags & STACK_IS_UNFINISHED)) {
		unpack_stack(message, &buffer.stack);
		define_stack(capture, message, &buffer.stack);
		return;
	}
	while (capture->snapshots.count <= message->head.walker)
		VEC_PUSH(&capture->snapshots, NULL);

	struct stack_snapshot **snapshot = &capture->snapshots.items[message->head.walker];

	finish_snapshot(capture, snapshot, NULL);
	*snapshot = stack_snapshot__new(message, capture->bpf.holes);
}

static void continue_snapshot(struct stack_capture *capture, const struct message_head *head)
{
	if (head->walker >= capture->snapshots.count || !capture->snapshots.items[head->walker])
		return;

	struct stack_snapshot **snapshot = &capture->snapshots.items[head->walker];

	if (head->type == MESSAGE_STACK)
		stack_snapshot__add_chain(*snapshot, (const struct stack_message_head *)head);
	else if (head->type == MESSAGE_MAPPING)
		stack_snapshot__add_mapping(*snapshot, (const struct mapping_message *)head);
	else if (head->type == MESSAGE_MEMORY)
		stack_snapshot__add_memory(*snapshot, (const struct memory_message *)head);
	else
		finish_snapshot(capture, snapshot, &((const struct state_message *)head)->state);
}

int stack_intake__take_message(void *context, const void *record, size_t size)
{
	const struct message_head *head = record;
	const struct stack_message_head *stack = record;
	const struct weight_message *weight = record;
	struct stack_capture *capture = context;

	if (head->type == MESSAGE_STACK && !(stack->flags & STACK_IS_CHAIN))
		take_stack(context, record);
	else if (head->type == MESSAGE_NAME)
		runtimes__take_name(code_maps__runtimes(capture->code_maps), record);
	else if (head->type == MESSAGE_WEIGHT)
		add_weight(context, weight->key, weight->weight);
	else
		continue_snapshot(context, head);
	return 0;
}

static int heaviest_first(const void *a, const void *b, void *context)
{
	const uint64_t *weights = context;

	return COMPARE(weights[*(const uint32_t *)b], weights[*(const uint32_t *)a]);
}

/* If there is no room for all, it is the lightest that are lost. */
static void add_weights(struct stack_capture *capture, const struct stack_key *keys,
			uint64_t *weights, uint32_t count)
{
	OWNED_MEM uint32_t *order = mem__alloc(count, sizeof(*order));

	for (uint32_t i = 0; i < count; i++)
		order[i] = i;
	qsort_r(order, count, sizeof(*order), heaviest_first, weights);
	for (uint32_t i = 0; i < count; i++)
		add_weight(capture, keys[order[i]], weights[order[i]]);
}

/* The ring is read after the map, so that it has brought every stack that the map's keys name. */
int stack_intake__empty_counts(struct stack_capture *capture)
{
	const struct bpf_map *map = capture->bpf.counts;
	__u32 count = bpf_map__max_entries(map), position;
	OWNED_MEM struct stack_key *keys = mem__alloc(count, sizeof(*keys));
	OWNED_MEM uint64_t *weights = mem__alloc(count, sizeof(*weights));
	int err = bpf_map_lookup_and_delete_batch(bpf_map__fd(map), NULL, &position, keys, weights,
						  &count, NULL);

	if (err && err != -ENOENT)
		return log_errno(err, "cannot read the stack counts");
	capture->bpf.control->is_full = false;
	err = ring__drain(capture->ring);
	add_weights(capture, keys, weights, count);
	return err;
}

const struct stored_stack *stack_intake__find(struct stack_capture *capture, uint64_t id)
{
	const struct stored_stack *stack;

	if (!stack_store__find(&capture->tally.store, id, &stack)) {
		ring__drain(capture->ring);
		finish_cut_snapshots(capture, &(struct stack_key){ .task.user = id });
		stack_store__find(&capture->tally.store, id, &stack);
	}
	return stack;
}

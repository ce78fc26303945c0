#include "libtrace/leak/blocks.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"
#include "libtrace/leak/pagemap.h"
#include "libtrace/sys/timens.h"

#define MAX_BLOCKS_ON_DEMAND (1 << 20)
#define MAX_BLOCKS_IN_ADVANCE (1 << 18)
#define BATCH 4096
/* A command's last children end just before it does, and belong in its report. */
#define OWNER_GRACE_NS NSEC_PER_SEC
#define SWEEP_PERIOD_NS (5 * NSEC_PER_SEC)
#define TRACE_FLUSH_NS (200 * NSEC_PER_MSEC)
/* By then, a page that a fault has allocated is mapped. */
#define FAULT_NS NSEC_PER_SEC
/* How much of the budget a burst may take at once. Starting a program takes a large one. */
#define OVERDRAFT_NS NSEC_PER_SEC
#define COMMAND_OVERDRAFT_NS (12 * NSEC_PER_SEC)

uint64_t blocks__now_ns(const struct blocks *blocks)
{
	return blocks->bpf.recording->end_ns ?: clock__monotonic_ns() - blocks->clock_offset_ns;
}

int blocks__read_unchecked(struct blocks *blocks, struct block_list *list)
{
	OWNED_MEM struct block_key *keys = mem__alloc(BATCH, sizeof(*keys));
	OWNED_MEM struct block *values = mem__alloc(BATCH, sizeof(*values));
	int err = 0;

	for (uint32_t position = 0; !err;) {
		uint32_t count = BATCH;

		err = bpf_map_lookup_batch(bpf_map__fd(blocks->bpf.blocks), &position, &position,
					   keys, values, &count, NULL);
		if (err && err != -ENOENT)
			return log_errno(err, "cannot read the blocks");
		for (uint32_t i = 0; i < count; i++)
			VEC_PUSH(list, (struct held_block){ keys[i], values[i] });
	}
	err = ring__drain(blocks->events);
	mappings__append_to(&blocks->mappings, list);
	return err;
}

/* The frees of a process that has left the target are no longer seen. */
static bool is_gone(const struct blocks *blocks, const struct block_owner *owner, uint64_t now_ns)
{
	return owner->ended_ns ? owner->ended_ns + OWNER_GRACE_NS < now_ns
			       : !blocks->bpf.recording->end_ns &&
					 follower__has_left(blocks->follower, owner->tgid);
}

static void read_owners(struct blocks *blocks)
{
	static const struct block_owner kernel = { .comm = "[kernel]" };
	OWNED_VEC VEC(uint64_t) gone = {};
	uint64_t now_ns = blocks__now_ns(blocks), space = 0;
	struct block_owner owner;

	table__done(&blocks->owners);
	if (!blocks->bpf.owners) {
		*(struct block_owner *)table__insert(&blocks->owners, &space, NULL) = kernel;
		return;
	}

	int fd = bpf_map__fd(blocks->bpf.owners);

	while (!bpf_map_get_next_key(fd, &space, &space)) {
		if (bpf_map_lookup_elem(fd, &space, &owner))
			continue;
		if (is_gone(blocks, &owner, now_ns))
			VEC_PUSH(&gone, space);
		else
			*(struct block_owner *)table__insert(&blocks->owners, &space, NULL) = owner;
	}
	VEC_FOR_EACH(&gone, key)
		bpf_map_delete_elem(fd, key);
}

const struct block_owner *blocks__owner(const struct blocks *blocks, const struct block_key *key)
{
	return table__find(&blocks->owners, &key->address_space);
}

static void discard(struct blocks *blocks, const struct held_block *held)
{
	if (held->block.kind == BLOCK_MAPPING)
		mappings__forget_owner(&blocks->mappings, held->key.address_space);
	else
		bpf_map_delete_elem(bpf_map__fd(blocks->bpf.blocks), &held->key);
}

static int compare_keys(const void *left, const void *right)
{
	const struct block_key *a = left, *b = right;

	return COMPARE(a->address_space, b->address_space) ?: COMPARE(a->address, b->address);
}

/* Cuts each block down to what is left of it. One that cannot be checked stays whole. */
static void keep_resident(struct blocks *blocks, struct block_list *list)
{
	OWNED_MEM struct pagemap *pagemap = MEM_NEW(struct pagemap);
	uint64_t now_ns = blocks__now_ns(blocks), space = 0, counted_end = 0;
	size_t kept = 0;

	VEC_SORT(list, compare_keys);
	VEC_FOR_EACH(list, held) {
		const struct block_owner *owner = blocks__owner(blocks, &held->key);
		uint64_t start = held->key.address - 1;

		if (held->key.address_space != space) {
			*pagemap = (struct pagemap){ .tid = binary__live_thread(owner->tgid),
						     .err = owner->ended_ns ? -ESRCH : 0 };
			space = held->key.address_space;
			counted_end = 0;
		}

		/* A huge page may have taken the place of small ones, or they of a part of it. */
		int64_t bytes = start < counted_end
					? 0
					: pagemap__held_bytes(pagemap, start, held->block.size);

		if (bytes == -EACCES || bytes == -EPERM)
			blocks->lacks_pagemaps = true;
		if (!bytes && held->block.born_ns + FAULT_NS < now_ns)
			discard(blocks, held);
		if (!bytes)
			continue;
		counted_end = start + held->block.size;
		held->key.address = start;
		held->block.size = bytes > 0 ? (uint64_t)bytes : held->block.size;
		list->items[kept++] = *held;
	}
	list->count = kept;
}

int blocks__read(struct blocks *blocks, enum leak_view view, struct block_list *list)
{
	int err = blocks__read_unchecked(blocks, list);
	size_t kept = 0;

	/* After the blocks, since an owner is listed before its first. */
	read_owners(blocks);
	VEC_FOR_EACH(list, held) {
		enum leak_view own =
			held->block.kind == BLOCK_RESIDENT ? VIEW_RESIDENT : VIEW_CALLS;

		if (!blocks__owner(blocks, &held->key) ||
		    (own == VIEW_CALLS && blocks->has_dropped_calls))
			discard(blocks, held);
		else if (own == view)
			list->items[kept++] = *held;
	}
	list->count = kept;
	if (view == VIEW_RESIDENT)
		keep_resident(blocks, list);
	return err;
}

/* Reports may be hours apart, and processes that come and go would fill the maps meanwhile. */
static int sweep(void *self)
{
	struct blocks *blocks = self;
	OWNED_VEC struct block_list list = {};
	uint64_t ended = blocks->bpf.state->ended_owners;

	if (ended == blocks->swept_owners)
		return 0;
	blocks->swept_owners = ended;
	return blocks__read(blocks, VIEW_CALLS, &list);
}

static int write_trace(struct output *output, const void *record)
{
	const struct block_event *event = record;
	uint64_t address = event->key.address, size = event->block.size;

	if (event->kind == BLOCK_ALLOCATED)
		fprintf(output__stream(output),
			"alloc exited, size = %" PRIu64 ", result = %" PRIx64 "\n", size, address);
	else
		fprintf(output__stream(output),
			"free entered, address = %" PRIx64 ", size = %" PRIu64 "\n", address, size);
	return 0;
}

static int on_event(void *self, const void *record, size_t size)
{
	static const struct writer writers[] = { { .format = FORMAT_TEXT, .write = write_trace },
						 {} };
	struct blocks *blocks = self;
	const struct block_event *event = record;

	if (event->kind == BLOCK_ALLOCATED || event->kind == BLOCK_FREED)
		return outputs__write_with(session__outputs(blocks->session), writers, event);
	mappings__apply(&blocks->mappings, event);
	return 0;
}

static int flush_trace(void *outputs)
{
	return outputs__flush(outputs);
}

static void on_free(void *self)
{
	struct blocks *blocks = self;

	mappings__done(&blocks->mappings);
	table__done(&blocks->owners);
	free(blocks);
}

struct blocks *blocks__new(struct session *session, struct blocks_bpf bpf,
			   const struct leak_options *options)
{
	static const struct part part = { .free = on_free };
	struct blocks *blocks = MEM_NEW(struct blocks);
	/* The kernel's hooks would see the map's own allocations. */
	bool grows = bpf.owners && features__has_function("bpf_mem_cache_alloc");

	*blocks = (struct blocks){ session, bpf, .owners = TABLE_OF(uint64_t, struct block_owner),
				   .clock_offset_ns = timens__monotonic_offset_ns() };
	*bpf.config = (struct block_config){
		.min_size = options->min_size,
		.max_size = options->max_size,
		.overdraft_ns =
			session__command_tgid(session) ? COMMAND_OVERDRAFT_NS : OVERDRAFT_NS,
		.sample_every = options->sample_every,
		.page_size = getpagesize(),
		.has_budget = !options->is_exact,
		.traces = options->traces,
	};
	bpf_map__set_max_entries(bpf.blocks, grows ? MAX_BLOCKS_ON_DEMAND : MAX_BLOCKS_IN_ADVANCE);
	bpf_map__set_map_flags(bpf.blocks, grows ? BPF_F_NO_PREALLOC : 0);
	mappings__init(&blocks->mappings);
	blocks->events = ring__open(session, bpf.events, on_event, blocks);
	session__every(session, SWEEP_PERIOD_NS, sweep, blocks);
	if (options->traces)
		session__every(session, TRACE_FLUSH_NS, flush_trace, session__outputs(session));
	return session__own(session, &part, blocks);
}

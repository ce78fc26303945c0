#include "libtrace/stacks/naming.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/pool.h"
#include "libtrace/base/text.h"
#include "libtrace/stacks/bpf_extents.h"
#include "libtrace/unwind/landmarks.h"
#include "bpf/abi/unwind/unwind_rule.h"

/* How far from the leaf the kernel's dispatch to a BPF program can be. */
#define MAX_TRACER_FRAMES 6
/* Past this, JIT frames are named at the time of the report. */
#define MAX_EARLY_FRAMES (1 << 20)

struct frame_key {
	uint64_t word;
	uint64_t address;	   /* with -A */
	uint64_t process, listing; /* for anonymous code */
	uint64_t is_kernel;
};

struct early_key {
	const char *name;
	uint64_t address, offset;
};

struct early_frame {
	struct frame frame;
	uint64_t index; /* in its table, and so in a WORD_NAMED */
};

struct frame_list {
	struct frame *frames;
	size_t count;
};

struct naming {
	const struct stack_store *store;
	struct code_maps *maps;
	struct kernel_symbols *kernel_symbols;
	struct perf_maps *perf_maps;
	struct table early;  /* struct early_key to struct early_frame */
	struct table frames; /* struct frame_key to struct frame_list */
	struct table stacks; /* const struct stored_stack * to const struct stack * */
	struct table bpf_extents;
	struct table processes; /* those whose perf maps were used, by number */
	struct pool early_names;
	struct pool named;
	VEC(const struct frame *) building;
	struct stack_room room;
};

struct naming *naming__new(const struct stack_store *store, struct code_maps *maps,
			   struct kernel_symbols *kernel_symbols, struct perf_maps *perf_maps)
{
	struct naming *naming = MEM_NEW(struct naming);

	naming->store = store;
	naming->maps = maps;
	naming->kernel_symbols = kernel_symbols;
	naming->perf_maps = perf_maps;
	naming->early = TABLE_OF(struct early_key, struct early_frame);
	naming->frames = TABLE_OF(struct frame_key, struct frame_list);
	naming->stacks = TABLE_OF(const struct stored_stack *, const struct stack *);
	naming->bpf_extents = BPF_EXTENTS;
	naming->processes = TABLE_OF(uint64_t, bool);
	return naming;
}

void naming__free(struct naming *naming)
{
	if (!naming)
		return;
	TABLE_FOR_EACH(&naming->frames, index)
		free(((struct frame_list *)table__value(&naming->frames, index))->frames);
	table__done(&naming->early);
	table__done(&naming->frames);
	table__done(&naming->stacks);
	table__done(&naming->bpf_extents);
	pool__done(&naming->named);
	VEC_DONE(&naming->building);
	free(naming->room.stack);
	table__done(&naming->processes);
	pool__done(&naming->early_names);
	free(naming);
}

static const struct frame *early_frame(const struct naming *naming, uint64_t word)
{
	const struct early_frame *early = table__value(&naming->early, word & WORD_ADDRESS_MASK);

	return &early->frame;
}

static uint64_t word_of_early_frame(struct naming *naming, const struct frame *frame)
{
	struct early_key key = { frame->name, frame->address, frame->offset };
	bool added;
	struct early_frame *early = table__insert(&naming->early, &key, &added);

	if (added)
		*early = (struct early_frame){ *frame, naming->early.count - 1 };
	return (uint64_t)WORD_NAMED << WORD_KIND_SHIFT | early->index;
}

/* A stack keeps its listing only if it needs to, since that sets it apart from its equals. */
void naming__arrive(struct naming *naming, struct raw_stack *raw, uint32_t tgid, uint32_t tid)
{
	uint64_t process = 0, listing = raw->listing;
	struct frame frame;

	raw->process = 0;
	raw->listing = LISTING_NONE;
	for (uint32_t i = 0; i < raw->count && !(raw->flags & STACK_IS_KERNEL); i++) {
		uint64_t word = raw->words[i];

		if (word__kind(word) != WORD_ANONYMOUS)
			continue;
		if (!process) {
			process = perf_maps__follow(naming->perf_maps, tgid, tid);
			table__insert(&naming->processes, &process, NULL);
		}
		if (naming->early.count == MAX_EARLY_FRAMES ||
		    perf_maps__is_behind(naming->perf_maps, process, listing)) {
			raw->process = process;
			raw->listing = listing;
			return;
		}
		if (perf_maps__resolve(naming->perf_maps, process, listing,
				       word & WORD_ADDRESS_MASK, &frame))
			raw->words[i] =
				word_of_early_frame(naming, &frame) | (word & WORD_AFTER_CALL);
		else
			raw->process = process;
	}
}

struct heir {
	struct naming *old, *fresh;
};

static void carry_stack(void *context, struct raw_stack *raw)
{
	const struct heir *heir = context;

	if (raw->process)
		table__insert(&heir->old->processes, &raw->process, NULL);
	if (raw->flags & STACK_IS_KERNEL)
		return;
	code_maps__note_use(heir->old->maps, raw->words, raw->count);
	for (uint32_t i = 0; i < raw->count; i++) {
		uint64_t word = raw->words[i];

		if (word__kind(word) == WORD_RESOLVED)
			raw->words[i] = runtimes__carry(code_maps__runtimes(heir->old->maps), word);
		if (word__kind(word) != WORD_NAMED)
			continue;

		struct frame frame = *early_frame(heir->old, word);

		frame.name = pool__string(&heir->fresh->early_names, frame.name);
		raw->words[i] = word_of_early_frame(heir->fresh, &frame) | (word & WORD_AFTER_CALL);
	}
}

static bool is_listed(void *table, uint64_t process)
{
	return table__find(table, &process);
}

/* A process that was seen lately may have stacks on their way, so it stays for one more round. */
struct naming *naming__evict(struct naming *naming, struct tally *tally)
{
	struct heir heir = { naming, naming__new(naming->store, naming->maps,
						 naming->kernel_symbols, naming->perf_maps) };

	runtimes__begin_eviction(code_maps__runtimes(naming->maps));
	tally__evict_stacks(tally, carry_stack, &heir);
	runtimes__end_eviction(code_maps__runtimes(naming->maps));
	perf_maps__forget_unneeded(naming->perf_maps, is_listed, &naming->processes);
	perf_maps__forget_names(naming->perf_maps);
	naming__free(naming);
	return heir.fresh;
}

static size_t resolve_user(struct naming *naming, const struct frame_key *key, struct frame *out)
{
	struct module *module = code_maps__module(naming->maps, word__module(key->word));
	uint64_t value = key->word & WORD_ADDRESS_MASK;

	if (word__kind(key->word) == WORD_MODULE && module)
		return module__resolve(module, key->word & WORD_OFFSET_MASK, out,
				       MODULE_MAX_FRAMES);
	if (word__kind(key->word) == WORD_NAMED)
		*out = *early_frame(naming, key->word);
	else if (word__kind(key->word) == WORD_RESOLVED)
		*out = *runtimes__frame(code_maps__runtimes(naming->maps), key->word);
	else
		perf_maps__resolve(naming->perf_maps, key->process, key->listing, value, out);
	return 1;
}

static void resolve_kernel(struct naming *naming, uint64_t address, struct frame *out)
{
	kernel_symbols__resolve(naming->kernel_symbols, address, out);
	if (bpf_extents__refute(&naming->bpf_extents, out)) {
		out->name = "[unknown]";
		out->unnamed = true;
		out->offset = 0;
	}
}

/* Only some of Go's runtime does, so no other frame's rule is looked up again. */
static bool hides_its_caller(struct naming *naming, uint64_t word, const struct frame *frame)
{
	return text__starts_with(frame->name, "runtime.") &&
	       code_maps__rule(naming->maps, word).flags & UNWIND_FLAG_SKIPS_CALLER;
}

/* The kernel plants its address as a return address, so the byte before is another function's. */
static bool returns_to_trampoline(struct naming *naming, uint64_t word)
{
	struct module *module = code_maps__module(naming->maps, word__module(word));

	return word__kind(word) == WORD_MODULE && word & WORD_AFTER_CALL && module &&
	       module__elf(module) &&
	       landmarks__is_signal_trampoline(module__elf(module), (word & WORD_OFFSET_MASK) + 1);
}

/* For a kernel frame, the key's address is the stack's own word, and its word the call's. */
static struct frame_list name_frame(struct naming *naming, const struct frame_key *key)
{
	struct frame_list *list = table__insert(&naming->frames, key, NULL);
	struct frame frames[MODULE_MAX_FRAMES + 1];
	struct frame_key exact = *key;

	if (list->frames)
		return *list;
	if (!key->is_kernel && returns_to_trampoline(naming, key->word)) {
		exact.word = (key->word & ~WORD_AFTER_CALL) + 1;
		key = &exact;
	}
	list->count = 1;
	if (key->is_kernel)
		resolve_kernel(naming, key->word, frames);
	else
		list->count = resolve_user(naming, key, frames);

	/* People look for the return address, as a debugger shows it. */
	bool after_call = key->is_kernel ? key->address != key->word : key->word & WORD_AFTER_CALL;

	for (size_t i = 0; i < list->count; i++) {
		frames[i].offset += after_call;
		frames[i].address = key->address ?: frames[i].address + after_call;
	}
	if (!key->is_kernel && hides_its_caller(naming, key->word, &frames[list->count - 1]))
		frames[list->count++] = (struct frame){ .name = "[unknown]", .unnamed = true };
	list->frames = mem__copy(frames, list->count * sizeof(*frames));
	return *list;
}

static const struct frame *kernel_frame(struct naming *naming, uint64_t address, bool is_exact)
{
	return name_frame(naming,
			  &(struct frame_key){ address - !is_exact, address, .is_kernel = true })
		.frames;
}

/* From the root's side, so that our program's own address is not looked up at all. */
static uint32_t count_tracer_frames(struct naming *naming, const struct raw_stack *raw)
{
	uint32_t count = raw->flags & STACK_LEAF_IS_EXACT ? 0 : MIN(raw->count, MAX_TRACER_FRAMES);

	while (count &&
	       !kernel_symbol__is_tracer(kernel_frame(naming, raw->words[count - 1], false)->name))
		count--;
	return count;
}

static void add_kernel_frames(struct naming *naming, const struct raw_stack *raw)
{
	bool is_exact = raw->flags & STACK_LEAF_IS_EXACT;

	for (uint32_t i = count_tracer_frames(naming, raw); i < raw->count; i++) {
		const struct frame *frame = kernel_frame(naming, raw->words[i], is_exact);

		VEC_PUSH(&naming->building, frame);
		is_exact = kernel_symbol__interrupts_caller(frame->name);
	}
}

static void add_user_frames(struct naming *naming, const struct raw_stack *raw)
{
	struct frame_key key = {};

	for (uint32_t i = 0; i < raw->count; i++) {
		uint64_t word = raw->words[i];

		if (word__kind(word) == WORD_ADDRESS) {
			key.address = word & WORD_ADDRESS_MASK;
			continue;
		}
		key.word = word;
		key.process = word__kind(word) == WORD_ANONYMOUS ? raw->process : 0;
		key.listing = key.process ? raw->listing : 0;

		struct frame_list list = name_frame(naming, &key);

		key.address = 0;
		for (size_t j = 0; j < list.count; j++)
			VEC_PUSH(&naming->building, &list.frames[j]);
	}
}

static size_t stack_size(size_t count)
{
	return sizeof(struct stack) + count * sizeof(const struct frame *);
}

static void fill_room(struct stack_room *room, const struct frame *const *frames, uint32_t count,
		      bool truncated)
{
	room->stack = vec__grow(room->stack, &room->capacity, stack_size(count), 1);
	memset(room->stack, 0, sizeof(*room->stack)); /* a pool compares the padding too */
	room->stack->count = count;
	room->stack->truncated = truncated;
	if (count)
		memcpy(room->stack->frames, frames, count * sizeof(const struct frame *));
	room->named_from = NULL;
}

const struct stack *naming__stack_in(struct naming *naming, const struct stored_stack *stored,
				     struct stack_room *room)
{
	struct raw_stack_buffer buffer;
	const struct raw_stack *raw = &buffer.stack;

	if (!stored || stored == room->named_from)
		return stored ? room->stack : NULL;
	stack_store__unpack(naming->store, stored, &buffer);
	naming->building.count = 0;
	if (raw->flags & STACK_IS_KERNEL)
		add_kernel_frames(naming, raw);
	else
		add_user_frames(naming, raw);
	fill_room(room, naming->building.items, naming->building.count,
		  raw->flags & STACK_IS_TRUNCATED);
	room->named_from = stored;
	return room->stack;
}

static const struct stack *keep_stack(struct naming *naming, const struct stack *stack)
{
	return pool__intern(&naming->named, stack, stack_size(stack->count));
}

const struct stack *naming__stack(struct naming *naming, const struct stored_stack *stored)
{
	if (!stored)
		return NULL;

	const struct stack **named = table__insert(&naming->stacks, &stored, NULL);

	if (!*named)
		*named = keep_stack(naming, naming__stack_in(naming, stored, &naming->room));
	return *named;
}

const struct stack *naming__cut(struct naming *naming, const struct stack *stack, uint32_t count)
{
	fill_room(&naming->room, stack->frames, MIN(count, stack->count), false);
	return keep_stack(naming, naming->room.stack);
}

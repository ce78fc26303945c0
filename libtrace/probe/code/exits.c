#include "libtrace/probe/code/exits.h"

#include "libtrace/base/mem.h"
#include "libtrace/base/table.h"

/* The function, its cold part, and what it reaches by tail calls. */
#define MAX_PARTS 12
/* How far code of unknown size is followed. */
#define UNSIZED_BYTES 4096
#define MAX_CALLEES 128

enum mark {
	MARK_START = 1, /* of an instruction that can run */
	MARK_INSIDE = 2,
	MARK_SWEPT = 4, /* the start of one, in a straight reading */
	MARK_TARGET = 8,
};

struct part {
	struct code_function function;
	uint8_t *marks; /* for each byte */
	bool is_sized;
	bool has_unlisted_targets; /* a switch's cases, or landing pads */
	bool is_swept;
};

struct walk {
	struct code_reader *reader;
	uint64_t entry;
	jump_guide *guide; /* may be NULL */
	void *context;
	struct table *callees; /* from an entry to whether it returns; NULL to study none */
	bool wants_one_return;
	struct part parts[MAX_PARTS];
	size_t part_count;
	VEC(uint64_t) pending;
	struct exits exits;
};

static uint8_t *mark_at(const struct part *part, uint64_t address)
{
	return &part->marks[address - part->function.range.start];
}

static struct part *find_part(struct walk *walk, uint64_t address)
{
	for (size_t i = 0; i < walk->part_count; i++) {
		if (code_range__contains(walk->parts[i].function.range, address))
			return &walk->parts[i];
	}
	if (walk->part_count == MAX_PARTS || address + UNSIZED_BYTES < address)
		return NULL;

	struct part *part = &walk->parts[walk->part_count++];
	struct code_function *function = &part->function;

	part->is_sized = code_reader__function(walk->reader, address, function);
	if (!part->is_sized)
		*function = (struct code_function){ .range = { address, address + UNSIZED_BYTES } };
	part->marks = mem__alloc(function->range.end - function->range.start, 1);
	part->has_unlisted_targets = function->has_landing_pads;
	return part;
}

static void take_jump(struct walk *walk, const struct instruction *jump)
{
	uint64_t target = walk->guide ? walk->guide(walk->context, jump) : jump->target;

	if (target == walk->entry)
		VEC_PUSH(&walk->exits.restarts, *jump);
	if (target || !walk->guide)
		VEC_PUSH(&walk->pending, target);
	else
		VEC_PUSH(&walk->exits.returns, jump->address);
}

static void note_indirect_jump(struct walk *walk, struct part *part, const struct instruction *jump,
			       bool follows_addition)
{
	bool is_through_slot = jump->reference && !jump->is_indexed;

	part->has_unlisted_targets |= !is_through_slot;
	/* A tail call leaves no frame behind, and Go's compiler makes none through a pointer. */
	if (!follows_addition && !part->function.is_go &&
	    code_reader__may_be_frameless(walk->reader, jump->address))
		walk->exits.is_incomplete = true;
}

static struct exits explore(struct walk *walk);

static bool is_seen_to_return(const struct walk *walk, const struct instruction *call)
{
	uint64_t entry = call->target ? walk->guide(walk->context, call) : 0;
	const bool *known = table__find(walk->callees, &entry);

	if (known || !entry || walk->callees->count == MAX_CALLEES)
		return known && *known;
	/* Until it is known, so that recursion ends. */
	table__insert(walk->callees, &entry, NULL);

	OWNED_EXITS exits = explore(&(struct walk){ walk->reader, entry, walk->guide, walk->context,
						    walk->callees, .wants_one_return = true });

	return *(bool *)table__find(walk->callees, &entry) = exits.returns.count;
}

/*
 * A call may not return, and may skip data of its own. A known end bounds the harm. Without one,
 * anything may follow a call that does not return: another function, or a table.
 */
static bool goes_on_after_call(const struct walk *walk, const struct part *part,
			       const struct instruction *call)
{
	struct code_range range = part->function.range;

	if (!part->is_sized)
		return walk->callees && is_seen_to_return(walk, call);
	return call->target == range.start || !code_range__contains(range, call->target);
}

/* Returns whether the next instruction can follow. */
static bool step(struct walk *walk, struct part *part, const struct instruction *now,
		 const struct instruction *before)
{
	if (now->flow == INSN_RETURN)
		VEC_PUSH(&walk->exits.returns, now->address);
	if (now->flow == INSN_JUMP && !now->target)
		note_indirect_jump(walk, part, now, before->adds_registers);
	else if (now->flow == INSN_JUMP || now->flow == INSN_BRANCH)
		take_jump(walk, now);
	if (now->flow == INSN_CALL && !goes_on_after_call(walk, part, now)) {
		walk->exits.is_incomplete = true;
		return false;
	}
	return now->flow < INSN_JUMP;
}

static void follow(struct walk *walk, uint64_t address)
{
	struct part *part = find_part(walk, address);
	struct instruction before = { .next = address };

	walk->exits.is_incomplete |= !part;
	while (part && before.next < part->function.range.end) {
		if (*mark_at(part, before.next) & MARK_START)
			return;

		struct instruction now = code_reader__decode(walk->reader, before.next);

		if (now.flow == INSN_INVALID || now.next > part->function.range.end) {
			walk->exits.is_incomplete = true;
			return;
		}
		*mark_at(part, now.address) |= MARK_START;
		for (uint64_t inside = now.address + 1; inside < now.next; inside++)
			*mark_at(part, inside) |= MARK_INSIDE;
		if (!step(walk, part, &now, &before))
			return;
		if (now.flow == INSN_PADDING)
			before.next = now.next;
		else
			before = now;
	}
	/* Assembly may run on into the next function; a call at the end does not return. */
	walk->exits.is_incomplete |= before.address && before.flow != INSN_CALL;
}

/* Whether the part, read straight through, is all code and agrees with the paths through it. */
static bool reads_straight(struct walk *walk, struct part *part)
{
	struct code_range range = part->function.range, inner = { range.start + 1, range.end };
	struct instruction now = { .next = range.start };

	while (now.next < range.end) {
		now = code_reader__decode(walk->reader, now.next);
		if (now.flow == INSN_INVALID || now.next > range.end ||
		    code_range__contains(inner, now.reference))
			return false;
		*mark_at(part, now.address) |= MARK_SWEPT;
		if (code_range__contains(range, now.target))
			*mark_at(part, now.target) |= MARK_TARGET;
	}
	for (uint64_t at = range.start; at < range.end; at++) {
		uint8_t mark = *mark_at(part, at);

		if (mark & (MARK_START | MARK_TARGET) && !(mark & MARK_SWEPT))
			return false;
	}
	return true;
}

/* Takes in the code that no known jump leads to, if there is a reason to think that it runs. */
static void sweep(struct walk *walk, struct part *part)
{
	struct code_range range = part->function.range;

	if (part->is_swept || !part->has_unlisted_targets)
		return;
	part->is_swept = true;
	if (!part->is_sized || !reads_straight(walk, part)) {
		walk->exits.is_incomplete = true;
		return;
	}
	for (uint64_t at = range.start; at < range.end; at++) {
		if ((*mark_at(part, at) & (MARK_SWEPT | MARK_START)) == MARK_SWEPT)
			follow(walk, at);
	}
}

static bool is_inside_instruction(const struct walk *walk, uint64_t address)
{
	for (const struct part *part = walk->parts; part < walk->parts + walk->part_count; part++) {
		if (code_range__contains(part->function.range, address) &&
		    *mark_at(part, address) & MARK_INSIDE)
			return true;
	}
	return false;
}

static struct exits explore(struct walk *walk)
{
	size_t kept = 0;

	VEC_PUSH(&walk->pending, walk->entry);
	while (walk->pending.count && !(walk->wants_one_return && walk->exits.returns.count)) {
		follow(walk, walk->pending.items[--walk->pending.count]);
		for (size_t i = 0; i < walk->part_count && !walk->pending.count; i++)
			sweep(walk, &walk->parts[i]);
	}
	VEC_FOR_EACH(&walk->exits.returns, address) {
		if (!is_inside_instruction(walk, *address))
			walk->exits.returns.items[kept++] = *address;
	}
	walk->exits.is_incomplete |= kept < walk->exits.returns.count;
	walk->exits.returns.count = kept;
	kept = 0;
	VEC_FOR_EACH(&walk->exits.restarts, jump) {
		if (!is_inside_instruction(walk, jump->address) &&
		    !is_inside_instruction(walk, jump->next))
			walk->exits.restarts.items[kept++] = *jump;
	}
	walk->exits.restarts.count = kept;
	for (size_t i = 0; i < walk->part_count; i++)
		free(walk->parts[i].marks);
	VEC_DONE(&walk->pending);
	return walk->exits;
}

struct exits exits__find(struct code_reader *reader, uint64_t entry)
{
	return explore(&(struct walk){ reader, .entry = entry });
}

struct exits exits__find_guided(struct code_reader *reader, uint64_t entry, jump_guide *guide,
				void *context)
{
	struct table callees = TABLE_OF(uint64_t, bool);
	struct exits exits =
		explore(&(struct walk){ reader, entry, guide, context, .callees = &callees });

	table__done(&callees);
	return exits;
}

void exits__done(struct exits *exits)
{
	VEC_DONE(&exits->returns);
	VEC_DONE(&exits->restarts);
}

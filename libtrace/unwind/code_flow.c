#include "libtrace/unwind/code_flow.h"

#include <string.h>
#include <wchar.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/sorted.h"
#include "libtrace/unwind/fences.h"
#include "libtrace/unwind/frame_shape.h"

#define MAX_PROBE_STEPS 64
#define MIN_PROLOGUES 8
#define MAX_CASE_SIZE 4096
#define TYPICAL_INSN_SIZE 3

/* What is known of a byte. Any other value is FIRST_FRAME plus an index into the frames. */
enum {
	UNSEEN,
	CALLED, /* a function starts here, not yet followed */
	ABANDONED,
	FIRST_FRAME,
};

enum verdict {
	VERDICT_UNKNOWN,
	VERDICT_ENTRY, /* a function could start here */
	VERDICT_INNER, /* this needs a frame that was set up before it */
};

/* A function, and how its frame stands. */
struct frame {
	struct frame_shape shape;
	uint64_t function_start;
};

_Static_assert(sizeof(struct frame_shape) % sizeof(uint64_t) == 0, "frames compare as bytes");

struct path {
	uint64_t address;
	struct frame frame;
};

struct flow {
	struct cursor code;
	struct code_range range;
	const struct canvas *canvas;
	uint32_t *marks; /* for each byte */
	/* Each is decoded once. For each byte, an index into them plus one, or 0. */
	VEC(struct insn) insns;
	uint32_t *decoded;
	size_t swept_insns; /* the first ones, which lie end to end */
	VEC(struct frame) frames;
	VEC(uint64_t) called; /* in order */
	bool keeps_frame_pointers;
	/* Of the function being followed: */
	VEC(struct path) jumps, returns, blind;
	VEC(uint64_t) trail;
	size_t first_frame;
	bool is_confirmed; /* by a return, or by joining code that was known before */
	bool is_disputed;  /* by such code, which may itself be in the wrong */
};

static uint32_t *mark_at(const struct flow *flow, uint64_t address)
{
	return &flow->marks[address - flow->range.start];
}

static const struct frame *frame_at(const struct flow *flow, uint64_t address)
{
	uint32_t mark = *mark_at(flow, address);

	return mark >= FIRST_FRAME ? &flow->frames.items[mark - FIRST_FRAME] : NULL;
}

static const struct frame_shape *shape_at(const struct flow *flow, uint64_t address)
{
	const struct frame *frame = frame_at(flow, address);

	return frame ? &frame->shape : NULL;
}

static struct path path_from_entry(uint64_t address)
{
	return (struct path){ address, { frame_shape__at_entry(), address } };
}

static void decode(struct flow *flow, uint64_t address)
{
	struct cursor code = flow->code;

	cursor__take(&code, address - flow->range.start);
	if (flow->insns.count == flow->insns.capacity)
		VEC_RESERVE(&flow->insns, code.size / TYPICAL_INSN_SIZE + 1);
	if (ARCH_X86_64)
		insn__read_x86(&flow->insns.items[flow->insns.count++], &code);
	else
		flow->insns.items[flow->insns.count++] = insn__decode(code);
	flow->decoded[address - flow->range.start] = (uint32_t)flow->insns.count;
}

/* It lasts until the next call. */
static inline const struct insn *insn_at(struct flow *flow, uint64_t address)
{
	const uint32_t *index = &flow->decoded[address - flow->range.start];

	if (!*index)
		decode(flow, address);
	return &flow->insns.items[*index - 1];
}

/* Whether the address is in the code, and no better source has spoken for it. */
static inline bool is_open(const struct flow *flow, uint64_t address)
{
	return code_range__contains(flow->range, address) && !canvas__rule(flow->canvas, address);
}

static enum verdict entry_if(bool condition)
{
	return condition ? VERDICT_ENTRY : VERDICT_INNER;
}

/* Runs one path as if a function started here, until something bears that out or refutes it. */
static enum verdict probe(struct flow *flow, uint64_t address)
{
	struct frame_shape shape = frame_shape__at_entry();

	for (int step = 0; step < MAX_PROBE_STEPS && is_open(flow, address); step++) {
		const struct frame_shape *known = shape_at(flow, address);
		const struct insn *insn = insn_at(flow, address);

		if (known)
			return entry_if(known->depth == shape.depth && !known->has_frame_pointer &&
					frame_shape__agrees(known, &shape));
		if (*mark_at(flow, address) == CALLED)
			return entry_if(frame_shape__is_empty(&shape));
		if (!frame_shape__apply(&shape, insn))
			return VERDICT_INNER;
		if (shape.depth == FRAME_DEPTH_LOST)
			return VERDICT_INNER;
		if (shape.has_frame_pointer || insn->flow == INSN_RETURN)
			return VERDICT_ENTRY;
		if (insn->flow == INSN_CALL)
			return entry_if(frame_shape__may_call(&shape) &&
					!flow->keeps_frame_pointers);
		if (insn->flow == INSN_TRAP || insn->flow == INSN_INVALID)
			break;
		if (insn->flow == INSN_JUMP && insn->target && !is_open(flow, insn->target))
			return entry_if(frame_shape__is_empty(&shape));
		address = insn->flow == INSN_JUMP ? insn->target : address + insn->size;
	}
	/* A whole prologue, with no call in reach: before a switch, say. */
	if (shape.slots[INSN_FP] && shape.slots[INSN_BX] && frame_shape__may_call(&shape) &&
	    !flow->keeps_frame_pointers)
		return VERDICT_ENTRY;
	return VERDICT_UNKNOWN;
}

/* The frame of the code that a path from here joins, if the path leaves sp as it was. */
static const struct frame *find_join(struct flow *flow, uint64_t address)
{
	struct frame_shape shape = frame_shape__at_entry();

	for (int step = 0; step < MAX_PROBE_STEPS && is_open(flow, address); step++) {
		const struct frame *known = frame_at(flow, address);
		const struct insn *insn = insn_at(flow, address);

		if (!known && insn->flow == INSN_BRANCH && is_open(flow, insn->target))
			known = frame_at(flow, insn->target);
		if (known)
			return frame_shape__is_empty(&shape) &&
					       !frame_shape__is_empty(&known->shape)
				       ? known
				       : NULL;
		if (!frame_shape__apply(&shape, insn) || insn->flow >= INSN_RETURN)
			break;
		address = insn->flow == INSN_JUMP ? insn->target : address + insn->size;
	}
	return NULL;
}

static void record(struct flow *flow, const struct path *path)
{
	size_t count = flow->frames.count;

	if (count == flow->first_frame ||
	    memcmp(&flow->frames.items[count - 1], &path->frame, sizeof(path->frame)) != 0)
		VEC_PUSH(&flow->frames, path->frame);
	*mark_at(flow, path->address) = (uint32_t)(FIRST_FRAME + flow->frames.count - 1);
	VEC_PUSH(&flow->trail, path->address);
}

/* A jump with no frame, to before the function or past its end, is a tail call. */
static struct path path_to(const struct flow *flow, uint64_t target, struct frame frame)
{
	if (frame_shape__is_empty(&frame.shape) &&
	    (target < frame.function_start || fences__follows_fill(flow->code, target, 1) ||
	     VEC_COUNT_UP_TO(&flow->called, target) >
		     VEC_COUNT_UP_TO(&flow->called, frame.function_start)))
		frame.function_start = target;
	return (struct path){ target, frame };
}

/* Follows a path up to a call, to where it loses sp, or to its end. False at a contradiction. */
static bool follow_path(struct flow *flow, struct path path)
{
	bool is_sound = true;

	while (is_open(flow, path.address)) {
		const struct frame_shape *known = shape_at(flow, path.address);

		if (known &&
		    frame_at(flow, path.address) < flow->frames.items + flow->first_frame) {
			flow->is_confirmed |= frame_shape__agrees(known, &path.frame.shape);
			flow->is_disputed |= !frame_shape__agrees(known, &path.frame.shape);
			break;
		}
		if (*mark_at(flow, path.address) != UNSEEN)
			return is_sound &&
			       (!known || frame_shape__agrees(known, &path.frame.shape));

		const struct insn *insn = insn_at(flow, path.address);

		record(flow, &path);
		if (insn->flow == INSN_NEXT && !insn->effect_count) {
			path.address += insn->size;
			continue;
		}

		bool was_blind = frame_shape__is_lost(&path.frame.shape);

		is_sound &=
			frame_shape__apply(&path.frame.shape, insn) && insn->flow != INSN_INVALID;
		flow->is_confirmed |= insn->flow == INSN_RETURN;
		path.address += insn->size;

		if (!was_blind && frame_shape__is_lost(&path.frame.shape) &&
		    insn->flow == INSN_NEXT) {
			VEC_PUSH(&flow->blind, path);
			break;
		}
		if (insn->flow == INSN_CALL)
			VEC_PUSH(&flow->returns, path);
		if (insn->flow == INSN_BRANCH || insn->flow == INSN_JUMP)
			VEC_PUSH(&flow->jumps, path_to(flow, insn->target, path.frame));
		if (insn->flow != INSN_NEXT && insn->flow != INSN_PADDING &&
		    insn->flow != INSN_BRANCH)
			break;
	}
	return is_sound;
}

/* After a call that never returns comes unrelated code, often the next function. */
static bool call_returns(struct flow *flow, const struct path *after)
{
	uint64_t address = after->address;

	for (int step = 0; step < MAX_PROBE_STEPS; step++) {
		if (!is_open(flow, address))
			return false;

		const struct frame_shape *known = shape_at(flow, address);
		const struct insn *insn = insn_at(flow, address);

		if (*mark_at(flow, address) != UNSEEN)
			return known && frame_shape__agrees(known, &after->frame.shape);
		if (insn->flow != INSN_PADDING)
			break;
		address += insn->size;
	}

	enum verdict verdict = probe(flow, address);

	return frame_shape__is_empty(&after->frame.shape) || verdict == VERDICT_INNER ||
	       (verdict == VERDICT_UNKNOWN &&
		(address == after->address || find_join(flow, address)));
}

/* What runs under a frame pointer stands, whatever else the function does to its stack. */
static void abandon_function(struct flow *flow)
{
	VEC_FOR_EACH(&flow->trail, address)
		if (!shape_at(flow, *address)->has_frame_pointer)
			*mark_at(flow, *address) = ABANDONED;
}

/*
 * The first path to reach an instruction decides its shape. So jumps go first, since a call may
 * not return, and paths that have lost sp go last.
 */
static bool follow_function(struct flow *flow, struct path start)
{
	bool is_sound = true;
	size_t next_return = 0;

	flow->trail.count = flow->returns.count = 0;
	flow->first_frame = flow->frames.count;
	flow->is_confirmed = flow->is_disputed = false;
	*mark_at(flow, start.address) = UNSEEN;
	VEC_PUSH(&flow->jumps, start);

	for (;;) {
		struct path path;

		if (flow->jumps.count) {
			path = flow->jumps.items[--flow->jumps.count];
		} else if (next_return < flow->returns.count) {
			path = flow->returns.items[next_return++];
			if (!call_returns(flow, &path))
				continue;
		} else if (flow->blind.count) {
			path = flow->blind.items[--flow->blind.count];
		} else {
			return is_sound;
		}
		is_sound &= follow_path(flow, path);
	}
}

static void follow_entry(struct flow *flow, uint64_t address)
{
	if (!follow_function(flow, path_from_entry(address)))
		abandon_function(flow);
}

/*
 * Marks the targets of calls, and learns whether the code keeps frame pointers, as V8's does. The
 * alignment of a call then says nothing about where a function starts.
 */
static void survey(struct flow *flow, size_t min_prologues)
{
	size_t saves = 0, prologues = 0;
	bool follows_save = false;
	const struct insn *insn = NULL;

	for (uint64_t address = flow->range.start; address < flow->range.end;
	     address += insn->size) {
		bool may_start = !insn || insn->flow == INSN_TRAP;

		insn = insn_at(flow, address);
		if (may_start && fences__is_at(flow->code, address) && is_open(flow, address))
			*mark_at(flow, address) = CALLED;
		if (insn->flow == INSN_CALL && is_open(flow, insn->target))
			*mark_at(flow, insn->target) = CALLED;
		prologues += follows_save && insn__does(insn, INSN_FP_FROM_SP);
		follows_save = insn->effect_count == 2 && insn->effects[1].action == INSN_SAVE &&
			       insn->effects[1].reg == INSN_FP;
		saves += follows_save;
	}
	flow->swept_insns = flow->insns.count;
	flow->keeps_frame_pointers = prologues >= min_prologues && prologues > saves * 3 / 4;
}

static void follow_called_functions(struct flow *flow)
{
	const wchar_t *marks = (const wchar_t *)flow->marks, *end = marks + flow->code.size;

	for (const wchar_t *at = marks; (at = wmemchr(at, CALLED, end - at)); at++)
		VEC_PUSH(&flow->called, flow->range.start + (at - marks));
	VEC_FOR_EACH(&flow->called, address)
		follow_entry(flow, *address);
}

/* An instruction that was reached by flow outranks one that a sweep decoded across it. */
static inline uint64_t next_address(struct flow *flow, uint64_t address)
{
	uint64_t end = MIN(address + insn_at(flow, address)->size, flow->range.end);

	if (flow->insns.count == flow->swept_insns)
		return end;
	while (++address < end && *mark_at(flow, address) == UNSEEN)
		;
	return address;
}

static inline bool is_orphan(struct flow *flow, uint64_t address)
{
	if (*mark_at(flow, address) != UNSEEN || !is_open(flow, address))
		return false;

	enum insn_flow kind = insn_at(flow, address)->flow;

	return kind != INSN_PADDING && kind != INSN_TRAP && kind != INSN_INVALID;
}

/* Functions that are exported, called from afar or called through a pointer. */
static void follow_uncalled_functions(struct flow *flow)
{
	bool falls_in = false; /* from an orphan just before */

	for (uint64_t address = flow->range.start; address < flow->range.end;
	     address = next_address(flow, address)) {
		enum insn_flow kind = insn_at(flow, address)->flow;

		if (!falls_in && is_orphan(flow, address) && !find_join(flow, address) &&
		    probe(flow, address) == VERDICT_ENTRY)
			follow_entry(flow, address);
		if (kind != INSN_PADDING)
			falls_in = is_orphan(flow, address) && kind < INSN_JUMP;
	}
}

/* Whether the next code that is known lies within a frame, so that no function starts here. */
static bool precedes_frame(const struct flow *flow, uint64_t address)
{
	uint64_t end = MIN(address + MAX_CASE_SIZE, flow->range.end);

	while (address < end && !shape_at(flow, address))
		address++;
	return address < end && !frame_shape__is_empty(shape_at(flow, address));
}

/* Takes a guess back unless it holds up. */
static bool try_guess(struct flow *flow, struct path guess, bool needs_proof)
{
	if (follow_function(flow, guess) && !flow->is_disputed &&
	    (flow->is_confirmed || !needs_proof))
		return true;
	VEC_FOR_EACH(&flow->trail, address)
		*mark_at(flow, *address) = UNSEEN;
	return false;
}

/* A case of a switch, an exception's landing pad, or a function too bare to be told from those. */
static void follow_orphan(struct flow *flow, uint64_t address, const struct frame *at_switch)
{
	const struct frame *join = find_join(flow, address);
	enum verdict verdict = probe(flow, address);

	if (join && try_guess(flow, (struct path){ address, *join }, true))
		return;
	if (at_switch && verdict != VERDICT_ENTRY &&
	    try_guess(flow, (struct path){ address, *at_switch }, !precedes_frame(flow, address)))
		return;
	if (!follow_function(flow, path_from_entry(address)) || flow->is_disputed ||
	    verdict == VERDICT_INNER)
		abandon_function(flow);
}

static void follow_orphans(struct flow *flow)
{
	struct frame at_switch; /* at the last jump through a table */
	bool has_switch = false;

	for (uint64_t address = flow->range.start; address < flow->range.end;
	     address = next_address(flow, address)) {
		if (is_orphan(flow, address)) {
			/* A function's own code has single traps at most. */
			has_switch &= !fences__follows_fill(flow->code, address, 2);
			follow_orphan(flow, address, has_switch ? &at_switch : NULL);
		}

		const struct frame_shape *shape = shape_at(flow, address);
		const struct insn *insn = insn_at(flow, address);

		if (!shape)
			continue;
		if (has_switch && frame_shape__is_empty(shape)) {
			struct frame_shape after = *shape;

			/* A prologue means another function. */
			frame_shape__apply(&after, insn);
			has_switch = frame_shape__is_empty(&after);
		} else if (insn->flow == INSN_JUMP && !insn->target &&
			   !frame_shape__is_empty(shape)) {
			at_switch = *frame_at(flow, address);
			has_switch = true;
		}
	}
}

/* The end of the instructions from here on that have this one's frame. */
static uint64_t end_of_run(struct flow *flow, uint64_t address, uint64_t limit)
{
	uint32_t mark = *mark_at(flow, address);

	while (address < limit && *mark_at(flow, address) == mark)
		address = next_address(flow, address);
	return address;
}

static void paint_frames(struct flow *flow, struct canvas *canvas)
{
	struct code_range visible = code_range__intersect(flow->range, canvas->range);

	visible.start -= MIN(INSN_MAX_SIZE, visible.start - flow->range.start);
	for (uint64_t address = visible.start; address < visible.end;) {
		const struct frame *frame = frame_at(flow, address);

		if (!frame) {
			address++;
			continue;
		}

		struct code_range range = { address, end_of_run(flow, address, visible.end) };
		struct unwind_rule rule = frame_shape__to_rule(&frame->shape);

		canvas__paint(canvas, range, &rule);
		canvas__add_part(canvas, range, frame->function_start);
		address = range.end;
	}
}

void code_flow__paint(struct cursor code, bool is_fenced, struct canvas *canvas)
{
	struct flow flow = {
		.code = code,
		.range = { code.address, code.address + code.size },
		.canvas = canvas,
		.marks = mem__alloc(code.size, sizeof(*flow.marks)),
		.decoded = mem__alloc(code.size, sizeof(*flow.decoded)),
	};

	survey(&flow, is_fenced ? 1 : MIN_PROLOGUES);
	follow_called_functions(&flow);
	follow_uncalled_functions(&flow);
	follow_orphans(&flow);
	paint_frames(&flow, canvas);

	free(flow.marks);
	free(flow.decoded);
	VEC_DONE(&flow.insns);
	VEC_DONE(&flow.frames);
	VEC_DONE(&flow.called);
	VEC_DONE(&flow.blind);
	VEC_DONE(&flow.jumps);
	VEC_DONE(&flow.returns);
	VEC_DONE(&flow.trail);
}

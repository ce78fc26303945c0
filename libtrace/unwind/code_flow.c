#include "libtrace/unwind/code_flow.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/unwind/frame_shape.h"

#define MAX_PROBE_STEPS 64

/* What is known of a byte. Any other value is FIRST_SHAPE plus an index into the shapes. */
enum {
	UNSEEN,
	CALLED, /* a function starts here, not yet followed */
	ABANDONED,
	FIRST_SHAPE,
};

enum verdict {
	VERDICT_UNKNOWN,
	VERDICT_ENTRY, /* a function could start here */
	VERDICT_INNER, /* this needs a frame that was set up before it */
};

struct path {
	uint64_t address;
	struct frame_shape shape;
};

struct flow {
	struct cursor code;
	struct code_range range;
	const struct canvas *canvas;
	uint32_t *marks; /* for each byte */
	VEC(struct frame_shape) shapes;
	/* Of the function being followed: */
	VEC(struct path) jumps, returns;
	VEC(uint64_t) trail;
};

static uint32_t *mark_at(const struct flow *flow, uint64_t address)
{
	return &flow->marks[address - flow->range.start];
}

static const struct frame_shape *shape_at(const struct flow *flow, uint64_t address)
{
	uint32_t mark = *mark_at(flow, address);

	return mark >= FIRST_SHAPE ? &flow->shapes.items[mark - FIRST_SHAPE] : NULL;
}

static struct insn decode_at(const struct flow *flow, uint64_t address)
{
	struct cursor code = flow->code;

	cursor__take(&code, address - flow->range.start);
	return insn__decode(code);
}

/* Whether the address is in the code, and no better source has spoken for it. */
static bool is_open(const struct flow *flow, uint64_t address)
{
	return code_range__contains(flow->range, address) &&
	       !canvas__is_painted(flow->canvas, address);
}

static enum verdict entry_if(bool condition)
{
	return condition ? VERDICT_ENTRY : VERDICT_INNER;
}

/* Runs one path as if a function started here, until something bears that out or refutes it. */
static enum verdict probe(const struct flow *flow, uint64_t address)
{
	struct frame_shape shape = frame_shape__at_entry();

	for (int step = 0; step < MAX_PROBE_STEPS && is_open(flow, address); step++) {
		const struct frame_shape *known = shape_at(flow, address);
		struct insn insn = decode_at(flow, address);

		if (known)
			return entry_if(known->depth == shape.depth && !known->has_frame_pointer);
		if (*mark_at(flow, address) == CALLED)
			return entry_if(frame_shape__is_empty(&shape));
		if (!frame_shape__apply(&shape, &insn))
			return VERDICT_INNER;
		if (shape.depth == FRAME_DEPTH_LOST)
			return VERDICT_INNER;
		if (shape.has_frame_pointer || insn.flow == INSN_RETURN)
			return VERDICT_ENTRY;
		if (insn.flow == INSN_CALL)
			return entry_if(frame_shape__may_call(&shape));
		if (insn.flow == INSN_TRAP || insn.flow == INSN_INVALID)
			break;
		address = insn.flow == INSN_JUMP ? insn.target : address + insn.size;
	}
	return VERDICT_UNKNOWN;
}

static void record(struct flow *flow, const struct path *path)
{
	size_t count = flow->shapes.count;

	if (!count ||
	    memcmp(&flow->shapes.items[count - 1], &path->shape, sizeof(path->shape)) != 0)
		VEC_PUSH(&flow->shapes, path->shape);
	*mark_at(flow, path->address) = (uint32_t)(FIRST_SHAPE + flow->shapes.count - 1);
	VEC_PUSH(&flow->trail, path->address);
}

/* Follows a path up to its first call or its end. False at a contradiction. */
static bool follow_path(struct flow *flow, struct path path)
{
	bool is_sound = true;

	while (is_open(flow, path.address)) {
		const struct frame_shape *known = shape_at(flow, path.address);

		if (*mark_at(flow, path.address) != UNSEEN)
			return is_sound && (!known || frame_shape__agrees(known, &path.shape));

		struct insn insn = decode_at(flow, path.address);

		record(flow, &path);
		is_sound &= frame_shape__apply(&path.shape, &insn) && insn.flow != INSN_INVALID;
		path.address += insn.size;

		if (insn.flow == INSN_CALL)
			VEC_PUSH(&flow->returns, path);
		if (insn.flow == INSN_BRANCH || insn.flow == INSN_JUMP)
			VEC_PUSH(&flow->jumps, (struct path){ insn.target, path.shape });
		if (insn.flow != INSN_NEXT && insn.flow != INSN_PADDING && insn.flow != INSN_BRANCH)
			break;
	}
	return is_sound;
}

/* After a call that never returns comes unrelated code, often the next function. */
static bool call_returns(const struct flow *flow, const struct path *after)
{
	uint64_t address = after->address;

	for (int step = 0; step < MAX_PROBE_STEPS; step++) {
		if (!is_open(flow, address))
			return false;

		const struct frame_shape *known = shape_at(flow, address);
		struct insn insn = decode_at(flow, address);

		if (*mark_at(flow, address) != UNSEEN)
			return known && frame_shape__agrees(known, &after->shape);
		if (insn.flow != INSN_PADDING)
			break;
		address += insn.size;
	}
	return frame_shape__is_empty(&after->shape) || probe(flow, address) != VERDICT_ENTRY;
}

static void mark_trail(struct flow *flow, uint32_t mark)
{
	VEC_FOR_EACH(&flow->trail, address)
		*mark_at(flow, *address) = mark;
}

/* Jumps go first: they are certain, while a call may not return. */
static bool follow_function(struct flow *flow, struct path start)
{
	bool is_sound = true;
	size_t next_return = 0;

	flow->trail.count = flow->returns.count = 0;
	*mark_at(flow, start.address) = UNSEEN;
	VEC_PUSH(&flow->jumps, start);

	while (flow->jumps.count || next_return < flow->returns.count) {
		bool is_jump = flow->jumps.count;
		struct path path = is_jump ? flow->jumps.items[--flow->jumps.count]
					   : flow->returns.items[next_return++];

		if (is_jump || call_returns(flow, &path))
			is_sound &= follow_path(flow, path);
	}
	return is_sound;
}

static void follow_called_functions(struct flow *flow)
{
	struct insn insn;

	for (uint64_t address = flow->range.start; address < flow->range.end;
	     address += insn.size) {
		insn = decode_at(flow, address);
		if (insn.flow == INSN_CALL && is_open(flow, insn.target))
			*mark_at(flow, insn.target) = CALLED;
	}
	for (uint64_t address = flow->range.start; address < flow->range.end; address++)
		if (*mark_at(flow, address) == CALLED &&
		    !follow_function(flow, (struct path){ address, frame_shape__at_entry() }))
			mark_trail(flow, ABANDONED);
}

/* The shapes in which the function above an address jumps through a table, and calls. */
struct surroundings {
	bool has_switch, has_call;
	struct frame_shape at_switch, at_call;
};

/*
 * Code that nothing leads to directly: a function that is exported or called through a pointer,
 * a case of a switch, or an exception's landing pad.
 */
static void follow_orphan(struct flow *flow, uint64_t address, const struct surroundings *around)
{
	enum verdict verdict = probe(flow, address);
	struct frame_shape guesses[2];
	size_t count = 0;

	if (verdict != VERDICT_ENTRY && around->has_switch)
		guesses[count++] = around->at_switch;
	if (verdict != VERDICT_INNER)
		guesses[count++] = frame_shape__at_entry();
	else if (around->has_call)
		guesses[count++] = around->at_call;

	for (size_t i = 0; i < count; i++) {
		if (follow_function(flow, (struct path){ address, guesses[i] }))
			return;
		mark_trail(flow, i + 1 < count ? UNSEEN : ABANDONED);
	}
	if (!count) {
		follow_function(flow, (struct path){ address, { .depth = FRAME_DEPTH_LOST } });
		mark_trail(flow, ABANDONED);
	}
}

static void note_surroundings(struct surroundings *around, const struct frame_shape *shape,
			      const struct insn *insn)
{
	struct frame_shape after = *shape;

	frame_shape__apply(&after, insn);
	if (frame_shape__is_empty(shape) && !frame_shape__is_empty(&after))
		*around = (struct surroundings){ 0 };
	if (frame_shape__is_empty(shape))
		return;
	if (insn->flow == INSN_JUMP && !insn->target) {
		around->has_switch = true;
		around->at_switch = *shape;
	} else if (insn->flow == INSN_CALL) {
		around->has_call = true;
		around->at_call = *shape;
	}
}

/* An instruction that was reached by flow outranks one that a sweep decoded across it. */
static uint64_t next_address(const struct flow *flow, uint64_t address, const struct insn *insn)
{
	uint64_t end = MIN(address + insn->size, flow->range.end);

	while (++address < end && *mark_at(flow, address) == UNSEEN)
		;
	return address;
}

static void follow_orphans(struct flow *flow)
{
	struct surroundings around = { 0 };

	for (uint64_t address = flow->range.start; address < flow->range.end;) {
		struct insn insn = decode_at(flow, address);
		bool is_filler = insn.flow == INSN_PADDING || insn.flow == INSN_TRAP ||
				 insn.flow == INSN_INVALID;

		if (*mark_at(flow, address) == UNSEEN && !is_filler && is_open(flow, address))
			follow_orphan(flow, address, &around);
		if (shape_at(flow, address))
			note_surroundings(&around, shape_at(flow, address), &insn);
		address = next_address(flow, address, &insn);
	}
}

static void paint_shapes(const struct flow *flow, struct canvas *canvas)
{
	for (uint64_t address = flow->range.start; address < flow->range.end; address++) {
		const struct frame_shape *shape = shape_at(flow, address);

		if (!shape)
			continue;

		struct insn insn = decode_at(flow, address);
		struct unwind_rule rule = frame_shape__to_rule(shape);

		canvas__paint(canvas,
			      (struct code_range){ address, next_address(flow, address, &insn) },
			      &rule);
	}
}

void code_flow__paint(struct cursor code, struct canvas *canvas)
{
	struct flow flow = {
		.code = code,
		.range = { code.address, code.address + code.size },
		.canvas = canvas,
		.marks = mem__alloc(code.size, sizeof(*flow.marks)),
	};

	follow_called_functions(&flow);
	follow_orphans(&flow);
	paint_shapes(&flow, canvas);

	free(flow.marks);
	VEC_DONE(&flow.shapes);
	VEC_DONE(&flow.jumps);
	VEC_DONE(&flow.returns);
	VEC_DONE(&flow.trail);
}

#include "libtrace/unwind/go_rules.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/unwind/frame_shape.h"

#define MAX_FUNCTIONS_PER_CANVAS 8192
#define MAX_DELTA (1 << 30)
/* How far into a function its switch of stacks is looked for. */
#define MAX_SWITCH_STEPS 256

enum role {
	ROLE_PLAIN,
	ROLE_ROOT,
	ROLE_SCHEDULER, /* leaves the goroutine for good, and starts the system stack afresh */
	ROLE_INJECTED,	/* a signal handler fakes a call to it */
};

/* Not GO_FUNCTION_TOP_FRAME: old versions lack it, and it would end walks at signal handlers. */
static const struct {
	const char *name;
	enum role role;
} roles[] = {
	{ "runtime.goexit", ROLE_ROOT },	 { "runtime.mstart", ROLE_ROOT },
	{ "runtime.rt0_go", ROLE_ROOT },	 { "runtime.mcall", ROLE_SCHEDULER },
	{ "runtime.morestack", ROLE_SCHEDULER }, { "runtime.asyncPreempt", ROLE_INJECTED },
	{ "runtime.sigpanic", ROLE_INJECTED },	 { "runtime.sigpanic0", ROLE_INJECTED },
};

struct painter {
	struct file_window *code;
	struct canvas *canvas;
	struct code_range rest; /* of the function */
	enum role role;
	uint64_t switch_address; /* from here on, sp is not where the deltas say */
	bool cuts_chain;	 /* and the frame pointer does not lead back either */
	bool has_frame;
};

static const struct unwind_rule root_rule = { .kind = UNWIND_KIND_ROOT };
static const struct unwind_rule dead_end_rule = { .kind = UNWIND_KIND_DEAD_END };

static enum role role_of(const struct gopclntab *table, const struct go_function *function)
{
	OWNED_MEM char *name = gopclntab__name(table, function);

	for (size_t i = 0; name && i < ARRAY_SIZE(roles); i++)
		if (strcmp(name, roles[i].name) == 0)
			return roles[i].role;
	return ROLE_PLAIN;
}

static struct insn decode_at(const struct painter *painter, uint64_t address)
{
	return insn__decode(file_window__read(painter->code, address, INSN_MAX_SIZE));
}

static void find_switch(struct painter *painter)
{
	uint64_t address = painter->rest.start;

	for (int step = 0; step < MAX_SWITCH_STEPS && address < painter->rest.end; step++) {
		struct insn insn = decode_at(painter, address);

		address += insn.size;
		if (insn__does(&insn, INSN_LOSE_SP))
			painter->switch_address = MIN(painter->switch_address, address);
		/* Before Go 1.21, arm64 takes on the system stack's own frame pointer. */
		painter->cuts_chain |= insn__does(&insn, INSN_LOSE_FP);
	}
}

static struct frame_shape shape_of(int32_t delta)
{
	struct frame_shape shape = frame_shape__at_entry();

	shape.depth += delta;
	if (delta) {
		/* arm64 keeps the return address at sp, and the frame pointer below that. */
		if (ARCH_ARM64)
			shape.slots[INSN_RA] = delta;
		shape.slots[INSN_FP] = shape.slots[INSN_RA] + 8;
	}
	return shape;
}

static void paint_rule(struct painter *painter, uint64_t end, const struct unwind_rule *rule)
{
	struct code_range range = { painter->rest.start, MIN(end, painter->rest.end) };

	canvas__paint(painter->canvas, range, rule);
	painter->rest.start = MAX(range.start, range.end);
}

static void paint_up_to(struct painter *painter, uint64_t end, const struct frame_shape *shape)
{
	struct unwind_rule rule = frame_shape__to_rule(shape);

	if (painter->role == ROLE_INJECTED) {
		rule.flags = UNWIND_FLAG_INJECTED;
		if (ARCH_ARM64) {
			/* The handler made room there for the link register that it replaced. */
			rule.cfa_offset += 16;
			rule.ra_offset -= rule.ra_place == UNWIND_PLACE_CFA ? 16 : 0;
			rule.fp_offset -= rule.fp_place == UNWIND_PLACE_CFA ? 16 : 0;
		}
	}
	paint_rule(painter, end, &rule);
}

static void paint_delta(void *context, uint64_t start, uint64_t end, int32_t delta)
{
	struct painter *painter = context;

	if (delta < 0 || delta > MAX_DELTA || start != painter->rest.start)
		return;

	struct frame_shape shape = shape_of(delta);

	if (delta && !painter->has_frame) {
		struct insn insn = decode_at(painter, start);
		struct frame_shape unsaved = shape;

		/* The prologue may move sp first, and save the frame pointer next. */
		unsaved.slots[INSN_FP] = 0;
		if (insn.effect_count == 1 && insn__does(&insn, INSN_SAVE) &&
		    insn.effects[0].reg == INSN_FP)
			paint_up_to(painter, MIN(end, start + insn.size), &unsaved);
	}
	painter->has_frame |= delta > 0;
	paint_up_to(painter, MIN(end, painter->switch_address), &shape);

	if (painter->role == ROLE_SCHEDULER || (painter->cuts_chain && delta)) {
		paint_rule(painter, end,
			   painter->role == ROLE_SCHEDULER ? &root_rule : &dead_end_rule);
		return;
	}
	/*
	 * On another stack, only the frame pointer leads back. Before Go 1.21, x86-64's systemstack
	 * and asmcgocall have none of their own, so the walk goes on from their caller's caller.
	 */
	bool skips_caller = ARCH_X86_64 && !painter->has_frame;

	if (skips_caller)
		shape = shape_of(8);
	shape.has_frame_pointer = shape.slots[INSN_FP];

	struct unwind_rule rule = frame_shape__to_rule(&shape);

	rule.flags = skips_caller ? UNWIND_FLAG_SKIPS_CALLER : 0;
	paint_rule(painter, end, &rule);
}

void go_rules__paint(const struct gopclntab *table, struct file_window *code, struct canvas *canvas)
{
	size_t first = gopclntab__search(table, canvas->range.start);
	uint64_t done = 0;
	struct go_function function;

	for (size_t i = first; i < first + MAX_FUNCTIONS_PER_CANVAS; i++) {
		if (!gopclntab__function(table, i, &function) || function.start < done ||
		    function.start >= canvas->range.end || function.end <= canvas->range.start)
			break;
		done = function.end;

		struct painter painter = { .code = code,
					   .canvas = canvas,
					   .rest = { function.start, function.end },
					   .role = role_of(table, &function),
					   .switch_address = UINT64_MAX };

		if (painter.role == ROLE_ROOT) {
			canvas__paint(canvas, painter.rest, &root_rule);
			continue;
		}
		if (function.flags & GO_FUNCTION_WRITES_SP || painter.role == ROLE_SCHEDULER)
			find_switch(&painter);
		gopclntab__walk_sp(table, &function, paint_delta, &painter);
	}
}

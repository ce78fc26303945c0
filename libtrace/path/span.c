#include "libtrace/path/span.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/profile/stack_fields.h"

#define BRIEF_FRAMES 5
/* A script's frames have long names, so there are fewer once they pass this. */
#define BRIEF_COLUMNS 70
#define MIN_BRIEF_FRAMES 3
#define BRIEF_CHAIN 4

const struct doubt_words doubt_words[] = {
	{ DOUBT_EVENT_LOOP, "event_loop", "an event loop was busy with other requests too" },
	{ DOUBT_POOL, "pool", "the request passed between threads" },
	{ DOUBT_GO, "go", "Go's scheduler hides which goroutine waited" },
	{ DOUBT_TIMEOUT, "timeout", "a wait timed out, which hides what it was for" },
	{ DOUBT_SIGNAL, "signal", "a signal cut a wait short, which hides what it was for" },
	{},
};

const char *piece_state__name(enum piece_state state)
{
	static const char *const names[] = { "running", "runnable", "throttled", "queued", "disk",
					     "network", "timer",    "sleeping",	 "unknown" };

	return names[state];
}

const char *piece__peer(const struct piece *piece, char text[static ENDPOINT_SIZE])
{
	const struct record *call = piece->peer;

	return call ? endpoint__format(&call->peer, call->call.peer_port, ':', text) : NULL;
}

char *span__describe(const struct span *span)
{
	const struct label *service = labels__find(&span->labels, "service");

	return mem__printf("%s%s%.200s", service ? service->value : "", service ? "  " : "",
			   span->title);
}

struct task_stacks span__task(const struct span *span, const struct piece *piece)
{
	const struct task_stacks *named = table__find(&span->stacks, &piece->stack);

	return (struct task_stacks){ .comm = piece->comm ?: "",
				     .tgid = piece->tgid,
				     .tid = piece->tid,
				     .kernel = named ? named->kernel : NULL,
				     .user = named ? named->user : NULL };
}

static void inherit_go_doubt(const struct span *span, struct piece *piece)
{
	const struct piece *above = path__held_up(&span->path, piece);
	const struct stack *stack = span__task(span, piece).user;

	piece->doubts |= above ? above->doubts & DOUBT_GO : 0;
	for (uint32_t i = 0; stack && i < stack->count; i++) {
		if (strcmp(stack->frames[i]->name, "runtime.schedule") == 0)
			piece->doubts |= DOUBT_GO;
	}
}

/* A wait comes after the one that it lies under. */
void span__doubt_go(struct span *span)
{
	VEC_FOR_EACH(&span->path.waits, wait)
		inherit_go_doubt(span, wait);
	VEC_FOR_EACH(&span->path.pieces, piece)
		inherit_go_doubt(span, piece);
}

static bool is_system(const struct frame *frame)
{
	static const char *const prefixes[] = { "libc.", "libc-", "libpthread", "ld-", "[vdso" };

	for (size_t i = 0; frame->module && i < ARRAY_SIZE(prefixes); i++) {
		if (text__starts_with(frame->module->name, prefixes[i]))
			return true;
	}
	return strcmp(frame->name, "_start") == 0;
}

/* A language's own frames say most, then a program's that have names, then those that have none. */
static int worth_of(const struct frame *frame)
{
	if (frame->kind == FRAME_INTERPRETED || frame->kind == FRAME_JIT)
		return 3;
	return is_system(frame) ? 0 : frame->unnamed ? 1 : 2;
}

static uint32_t next_own_frame(const struct stack *stack, uint32_t index)
{
	int best = 1;

	for (uint32_t i = 0; i < stack->count; i++)
		best = MAX(best, worth_of(stack->frames[i]));
	while (index < stack->count && worth_of(stack->frames[index]) < best)
		index++;
	return index;
}

static void append(char **text, const char *joint, const char *more)
{
	OWNED_MEM char *before = *text;

	*text = mem__printf("%s%s%s", before, *before ? joint : "", more);
}

static void append_frame(char **text, const char *joint, const struct frame *frame)
{
	OWNED_MEM char *name = stack_field__describe(
		&(struct stack_field){ .role = STACK_FIELD_FRAME, .frame = frame });

	append(text, joint, name);
}

static void append_own_frames(char **text, const char *joint, const struct stack *stack,
			      uint32_t index, int count)
{
	size_t limit = strlen(*text) + BRIEF_COLUMNS;

	for (int shown = 0; index < stack->count && shown < count; shown++) {
		if (shown >= MIN_BRIEF_FRAMES && strlen(*text) > limit)
			break;
		append_frame(text, shown ? " < " : joint, stack->frames[index]);
		index = next_own_frame(stack, index + 1);
	}
	if (count > 1 && (index < stack->count || stack->truncated))
		append(text, " < ", index < stack->count ? "..." : STACK_TRUNCATED_NAME);
}

char *stack__in_brief(const struct stack *stack, uint32_t skipped)
{
	char *text = mem__strdup("");

	if (!stack)
		return text;

	uint32_t index = next_own_frame(stack, skipped), call = skipped;

	/* First what it called in the C library, such as fsync(). */
	while (call + 1 < index && index < stack->count && is_system(stack->frames[call]) &&
	       is_system(stack->frames[call + 1]))
		call++;
	if (call < index && (index == stack->count ||
			     (is_system(stack->frames[call]) &&
			      strcmp(stack->frames[call]->name, stack->frames[index]->name) != 0)))
		append_frame(&text, "", stack->frames[call]);
	append_own_frames(&text, " < ", stack, index, BRIEF_FRAMES);
	return text;
}

char *span__describe_chain(const struct span *span, const struct piece *piece)
{
	char *text = mem__strdup("");
	unsigned int count = 0;

	while ((piece = path__held_up(&span->path, piece))) {
		/* The span's own thread is always named. */
		if (++count >= BRIEF_CHAIN && piece->held_up)
			continue;

		struct task_stacks task = span__task(span, piece);
		uint32_t index = task.user ? next_own_frame(task.user, 0) : 0;
		OWNED_MEM char *link = mem__printf("held up %s/%u", task.comm, task.tgid);
		OWNED_MEM char *joint =
			count > BRIEF_CHAIN
				? mem__printf(", which through %u more ", count - BRIEF_CHAIN)
				: mem__strdup(", which ");

		append(&text, joint, link);
		if (task.user && index < task.user->count)
			append_own_frames(&text, " in ", task.user, index,
					  count == 1 && !piece->held_up ? BRIEF_FRAMES : 1);
	}
	return text;
}

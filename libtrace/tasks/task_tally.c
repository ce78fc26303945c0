#include "libtrace/tasks/task_tally.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/profile/frame_copy.h"
#include "libtrace/stacks/options.h"

/* What a report needs for a record and for each of its frames, in the dearest format. */
#define REPORT_RECORD_BYTES 512
#define REPORT_FRAME_BYTES 256
/* To forget stacks has every one read and named again: few are not worth it. */
#define FEW_COPIES 16384
#define COPIES_PER_RECORD 16

const struct stack lost_task_stack;

void task_tally__init(struct task_tally *tally)
{
	*tally = (struct task_tally){ .records = TABLE_OF(struct task_record, uint64_t) };
}

void task_tally__done(struct task_tally *tally)
{
	pool__done(&tally->kept);
	table__done(&tally->records);
}

static const void *keep(void *context, const void *data, size_t size)
{
	struct task_tally *tally = context;
	const void *copy = pool__find(&tally->kept, data, size);

	if (copy || tally->kept.count >= DEFAULT_MAX_STACKS ||
	    !allowance__admits_stack(&tally->allowance))
		return copy;
	allowance__charge(&tally->allowance, size + 64, 0);
	return pool__intern(&tally->kept, data, size);
}

const struct frame *task_tally__frame(struct task_tally *tally, const struct frame *frame)
{
	return frame_copy__make(frame, keep, tally);
}

const struct frame *task_tally__reason(struct task_tally *tally, const char *reason)
{
	OWNED_MEM char *name = mem__printf("[%s]", reason);

	return task_tally__frame(tally, &(struct frame){ .name = name, .kind = FRAME_MARKER });
}

void stack_draft__begin(struct stack_draft *stack, const struct frame *reason)
{
	stack->count = 0;
	stack->is_truncated = stack->found_no_room = false;
	stack_draft__push(stack, reason);
}

void stack_draft__push(struct stack_draft *stack, const struct frame *frame)
{
	stack->found_no_room |= !frame;
	if (stack->count < TASK_MAX_FRAMES)
		stack->frames[stack->count++] = frame;
	else
		stack->is_truncated = true;
}

const struct stack *task_tally__stack(struct task_tally *tally, const struct stack_draft *stack)
{
	union {
		struct stack stack;
		char bytes[sizeof(struct stack) + sizeof(stack->frames)];
	} copy;
	size_t size = stack->count * sizeof(const struct frame *);

	if (stack->found_no_room)
		return &lost_task_stack;
	memset(&copy, 0, sizeof(struct stack));
	copy.stack.count = stack->count;
	copy.stack.truncated = stack->is_truncated;
	memcpy(copy.stack.frames, stack->frames, size);
	return keep(tally, &copy, sizeof(struct stack) + size) ?: &lost_task_stack;
}

void task_tally__begin_sample(struct task_tally *tally, const struct task_owner *owner, uint64_t ns)
{
	tally->record = (struct task_record){ .owner = *owner };
	tally->sample_ns = ns;
}

static uint64_t *find_record(struct task_tally *tally)
{
	const struct stack *stack = tally->record.stack;
	uint64_t *ns = table__find(&tally->records, &tally->record);

	if (ns)
		return ns;
	if (stack == &lost_task_stack || tally->records.count >= DEFAULT_MAX_RECORDS ||
	    !allowance__admits_record(&tally->allowance))
		return &tally->lost_ns;
	allowance__charge(&tally->allowance, 2 * sizeof(tally->record),
			  REPORT_RECORD_BYTES + (size_t)stack->count * REPORT_FRAME_BYTES);
	return table__insert(&tally->records, &tally->record, NULL);
}

void task_tally__add(struct task_tally *tally, const struct stack *stack)
{
	/* A pool's tasks come one after another. */
	if (stack != tally->record.stack) {
		tally->record.stack = stack;
		tally->record_ns = find_record(tally);
	}
	*tally->record_ns += tally->sample_ns;
}

void task_tally__reset(struct task_tally *tally)
{
	if (tally->lost_ns ||
	    tally->kept.count > FEW_COPIES + COPIES_PER_RECORD * tally->records.count) {
		pool__done(&tally->kept);
		tally->generation++;
	}
	table__done(&tally->records);
	tally->lost_ns = 0;
	tally->record.stack = NULL;
	allowance__settle(&tally->allowance, tally->kept.bytes);
}

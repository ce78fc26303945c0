/*
 * Most goroutines have not run since the last sample, which their own count of switches tells. So a
 * first pass reads only each one's descriptor, and a second the stacks of those that have.
 */
#include "libtrace/tasks/go/goroutines.h"

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/guard/gather.h"
#include "libtrace/sys/memory_budget.h"
#include "libtrace/tasks/go/goroutine.h"

#define WORD sizeof(uint64_t)
#define MAX_GOROUTINES (16 << 20)
#define MAX_STACK_BYTES (256 << 10)
/* A goroutine may have gone deeper between the passes. */
#define USUAL_STACK_BYTES 8192
#define STACK_SLACK_BYTES 512
#define MAX_ATTEMPTS 3
#define RANGES_PER_STACK 3

/* What the last sample saw at a place in the list. */
struct slot {
	uint64_t address;
	uint64_t mark;		   /* the stack holds for as long as this does; 0 never does */
	const struct stack *stack; /* NULL if it does not count */
};

struct due_stack {
	struct slot *slot;
	uint64_t start, size; /* of what to read */
};

struct goroutines {
	struct go_program *program;
	uint64_t bias;
	bool shows_runtime;
	uint32_t generation;
	VEC(struct slot) slots;
};

/* One sample under way. */
struct pass {
	struct goroutines *all;
	const struct go_offsets *offsets;
	uint32_t tid;
	size_t recognized;
	struct gather gather;
	size_t due_count;
	struct due_stack due[GATHER_MAX_RANGES];
};

struct goroutines *goroutines__new(struct go_program *program, uint64_t bias, bool shows_runtime)
{
	struct goroutines all = { program, bias, .shows_runtime = shows_runtime };

	return mem__copy(&all, sizeof(all));
}

void goroutines__free(struct goroutines *all)
{
	if (all)
		VEC_DONE(&all->slots);
	free(all);
}

static bool parse(const struct pass *pass, size_t range, struct goroutine *g)
{
	const char *bytes = gather__bytes(&pass->gather, range);

	return bytes &&
	       goroutine__parse(g, pass->offsets, pass->gather.ranges[range].address, bytes);
}

static struct due_stack plan_read(struct slot *slot, const struct goroutine *g)
{
	uint64_t size = g->stack_high - g->stack_low, used = g->stack_high - g->sp;
	uint64_t depth =
		MIN(size, MAX(used < size ? used + STACK_SLACK_BYTES : 0, USUAL_STACK_BYTES));

	return (struct due_stack){ slot, g->stack_high - depth, MIN(depth, MAX_STACK_BYTES) };
}

/* With no bytes, the stack has only its reason and its leaf. */
static void take_stack(struct goroutines *all, const struct due_stack *due,
		       const struct goroutine *g, const char *bytes)
{
	struct go_program *program = all->program;
	const struct go_reason *reason =
		goroutine__is_waiting(g) ? go_program__reason(program, g->reason) : NULL;
	struct go_context context = { .bias = all->bias, .pc = g->pc, .lr = g->lr };
	struct stack_draft stack;

	if (bytes) {
		context.stack = bytes + (g->sp - due->start);
		context.size = due->size - (g->sp - due->start);
		due->slot->mark = reason && reason->is_counted ? goroutine__mark(g) : 0;
	}
	stack_draft__begin(&stack, reason		       ? reason->frame
				   : goroutine__is_runnable(g) ? program->runnable
							       : program->in_syscall);
	if (go_program__walk(program, &context, &stack) && !all->shows_runtime)
		return;
	due->slot->stack = task_tally__stack(program->tally, &stack);
	task_tally__add(program->tally, due->slot->stack);
}

/* The descriptor was read just before the stack and just after. False if it needs another try. */
static bool settle(struct pass *pass, struct due_stack *due, size_t range, bool is_last_attempt)
{
	const char *bytes = gather__bytes(&pass->gather, range + 1);
	struct goroutine g, after;

	if (!parse(pass, range, &g))
		return true;
	if (g.status == STATUS_DEAD)
		due->slot->mark = goroutine__mark(&g);
	if (!goroutine__is_waiting(&g) && !goroutine__is_runnable(&g) && g.status != STATUS_SYSCALL)
		return true;
	if (g.sp - due->start >= due->size || !parse(pass, range + 2, &after) ||
	    goroutine__mark(&after) != goroutine__mark(&g) ||
	    (due->size < MAX_STACK_BYTES && due->start + due->size != g.stack_high))
		bytes = NULL;
	if (!bytes && !is_last_attempt) {
		*due = plan_read(due->slot, &g);
		return false;
	}
	take_stack(pass->all, due, &g, bytes);
	return true;
}

/* Leaves those that need another try. */
static int read_stacks(struct pass *pass, bool is_last_attempt)
{
	struct gather *gather = &pass->gather;
	size_t g_size = pass->offsets->size, count = pass->due_count;

	pass->due_count = 0;
	for (size_t first = 0, end = 0; first < count; first = end) {
		gather__begin(gather, pass->tid);
		for (; end < count &&
		       gather__has_room(gather, RANGES_PER_STACK, 2 * g_size + pass->due[end].size);
		     end++) {
			gather__add(gather, pass->due[end].slot->address, g_size);
			gather__add(gather, pass->due[end].start, pass->due[end].size);
			gather__add(gather, pass->due[end].slot->address, g_size);
		}

		int err = gather__read(gather);

		if (err)
			return err;
		for (size_t i = first; i < end; i++) {
			if (!settle(pass, &pass->due[i], (i - first) * RANGES_PER_STACK,
				    is_last_attempt))
				pass->due[pass->due_count++] = pass->due[i];
		}
	}
	return 0;
}

/* Samples as many as one gather holds, and moves on by so many. */
static int sample_some(struct pass *pass, size_t *next)
{
	struct gather *gather = &pass->gather;
	struct slot *slots = pass->all->slots.items + *next;

	gather__begin(gather, pass->tid);
	for (; *next < pass->all->slots.count && gather__has_room(gather, 1, pass->offsets->size);
	     ++*next)
		gather__add(gather, slots[gather->count].address, pass->offsets->size);

	int err = gather__read(gather);

	for (size_t i = 0; !err && i < gather->count; i++) {
		struct slot *slot = &slots[i];
		struct goroutine g;

		if (!parse(pass, i, &g))
			continue;
		pass->recognized++;
		/* Even one that runs is due: the sample is what it does in the second pass. */
		if (goroutine__mark(&g) != slot->mark) {
			*slot = (struct slot){ .address = slot->address };
			pass->due[pass->due_count++] = plan_read(slot, &g);
		} else if (slot->stack) {
			task_tally__add(pass->all->program->tally, slot->stack);
		}
	}
	for (int attempt = 1; !err && pass->due_count; attempt++)
		err = read_stacks(pass, attempt == MAX_ATTEMPTS);
	return err;
}

static int read_range(struct pass *pass, uint64_t address, size_t size, const char **ret_bytes)
{
	gather__begin(&pass->gather, pass->tid);
	gather__add(&pass->gather, address, size);

	int err = gather__read(&pass->gather);

	*ret_bytes = err ? NULL : gather__bytes(&pass->gather, 0);
	return err ?: *ret_bytes ? 0 : -EBADMSG;
}

static int read_list(struct pass *pass)
{
	struct goroutines *all = pass->all;
	const char *bytes;
	int err = read_range(pass, all->bias + all->program->layout.goroutines, 2 * WORD, &bytes);

	if (err)
		return err;

	uint64_t list = word_at(bytes, 0), count = list ? word_at(bytes, WORD) : 0;

	if (count > MAX_GOROUTINES)
		return -EBADMSG;
	if (count > all->slots.capacity && !memory_budget__allows(2 * count * sizeof(struct slot)))
		return -ENOMEM;
	all->slots.count = MIN(all->slots.count, count);
	for (size_t done = 0, some; done < count; done += some) {
		some = MIN(count - done, MAX_STACK_BYTES / WORD);
		err = read_range(pass, list + done * WORD, some * WORD, &bytes);
		if (err)
			return err;
		for (size_t i = 0; i < some; i++) {
			struct slot fresh = { .address = word_at(bytes, i * WORD) };

			if (done + i == all->slots.count)
				VEC_PUSH(&all->slots, fresh);
			else if (all->slots.items[done + i].address != fresh.address)
				all->slots.items[done + i] = fresh;
		}
	}
	return 0;
}

int goroutines__sample(struct goroutines *all, uint32_t tid, uint64_t deadline_ns)
{
	OWNED_MEM struct pass *pass = MEM_NEW(struct pass);

	pass->all = all;
	pass->offsets = &all->program->layout.g;
	pass->tid = tid;
	go_program__refresh(all->program);
	if (all->generation != all->program->generation)
		all->slots.count = 0;
	all->generation = all->program->generation;

	int err = read_list(pass);

	for (size_t next = 0; !err && next < all->slots.count;)
		err = clock__monotonic_ns() < deadline_ns ? sample_some(pass, &next) : -E2BIG;
	/* The first is listed before it is filled in. */
	return err ?: pass->recognized || all->slots.count <= 1 ? 0 : -EBADMSG;
}

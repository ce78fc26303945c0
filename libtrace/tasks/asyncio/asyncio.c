#include "libtrace/tasks/asyncio/asyncio.h"

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/guard/guard.h"
#include "libtrace/runtime/cpython/lines.h"
#include "libtrace/runtime/job_memory.h"
#include "libtrace/runtime/name_text.h"
#include "libtrace/runtime/runtime.h"
#include "libtrace/tasks/asyncio/awaits.h"
#include "libtrace/tasks/asyncio/task_lists.h"

#define WORD sizeof(uint64_t)
#define MAX_TASKS (4 << 20)
/* Past so many, the list is damaged rather than changing. */
#define MAX_SETBACKS(tasks) (1024 + 4 * (tasks))
/* So many at a list's head suggest that its thread has ended. */
#define FALSE_STARTS 8
/* A job must end well before the guard gives up on it. */
#define READS_PER_JOB 4096

struct links {
	uint64_t next, previous;
};

struct function {
	struct runtime_name name;
	bool is_named;
	const struct frame *frame; /* once the main thread has made it */
};

struct waiting_task {
	char awaited[TYPE_NAME_BYTES];
	bool is_truncated;
	size_t first_call, call_count;
};

/* One sample. A job that hangs keeps it. */
struct walk {
	struct await_reader reader;
	uint64_t runtime;
	struct task_lists heads; /* of those that remain */
	VEC(uint64_t) path;	 /* of nodes, from the head of the list in hand */
	struct table seen;	 /* nodes */
	size_t setbacks, false_starts;
	struct table functions; /* by struct await_point */

	/* What the last job found. */
	VEC(struct waiting_task) tasks;
	VEC(struct await_point) calls;
};

struct job {
	struct asyncio_process process;
	uint32_t tid;
	struct walk *walk;
	int err;
};

static bool read_name(struct await_reader *reader, struct await_point point,
		      struct runtime_name *name)
{
	const struct runtime_file file = { .cpython = reader->layout.python };
	const struct cpython_layout *layout = &file.cpython;
	struct job_memory memory = { .peek = reader->peek };

	if (!cpython__read_function(layout, point.code, name, &memory) ||
	    !cpython__read_source(layout, point.code, name, &memory))
		return false;
	if (layout->wants_lines) {
		name->code = point.code;
		name->position = point.instruction - (point.code + layout->code_bytecode);
		name->check = cpython__check_lines(layout, point.code, &memory);
		cpython__find_line(&reader->peek, &file, name);
	}
	return true;
}

/* Names are read again in each sample, since code can be freed and its address reused. */
static void note_call(struct walk *walk, struct await_point point)
{
	bool is_new;
	struct function *function = table__insert(&walk->functions, &point, &is_new);

	VEC_PUSH(&walk->calls, point);
	if (is_new)
		function->is_named = read_name(&walk->reader, point, &function->name);
}

static void visit(struct walk *walk, struct python_object *task)
{
	struct awaits awaits;

	if (!awaits__read(&walk->reader, task, &awaits))
		return;

	struct waiting_task found = { .is_truncated = awaits.is_truncated,
				      .first_call = walk->calls.count,
				      .call_count = awaits.count };

	memcpy(found.awaited, awaits.awaited, sizeof(found.awaited));
	VEC_PUSH(&walk->tasks, found);
	for (uint32_t i = 0; i < awaits.count; i++)
		note_call(walk, awaits.points[i]);
}

/* A list's head is freed with its thread. */
static bool has_ended(struct walk *walk, uint64_t head)
{
	OWNED_VEC struct task_lists lists = {};

	if (++walk->false_starts % FALSE_STARTS ||
	    task_lists__find(&lists, &walk->reader.peek, &walk->reader.layout, walk->runtime))
		return false;
	VEC_FOR_EACH(&lists, each) {
		if (*each == head)
			return false;
	}
	return true;
}

/*
 * A task may end, and its memory go to a new one at the end of the list, while we stand on it. So a
 * node counts only if it links back to the one before. If it does not, we go back and try again.
 */
static void step(struct walk *walk)
{
	uint32_t node = walk->reader.layout.task_node;
	const uint64_t *last = &walk->path.items[walk->path.count - 1];
	bool is_head = walk->path.count == 1, is_new;
	struct python_object task;
	struct links links;
	bool is_linked = peek__read(&walk->reader.peek, *last, &links, sizeof(links)) &&
			 links.next && (is_head || links.previous == last[-1]);

	if (is_linked && links.next == walk->path.items[0]) {
		walk->path.count = 0;
	} else if (is_linked && python_object__read(&task, &walk->reader.peek, links.next - node) &&
		   python_object__word(&task, node + WORD) == *last) {
		VEC_PUSH(&walk->path, links.next);
		walk->false_starts = 0;
		table__insert(&walk->seen, &links.next, &is_new);
		if (is_new)
			visit(walk, &task);
		else
			walk->setbacks++;
	} else {
		walk->path.count -= !is_head || !is_linked || has_ended(walk, *last);
		walk->setbacks++;
	}
}

static bool is_over(const struct walk *walk)
{
	return !walk->path.count && !walk->heads.count;
}

static void walk_on(void *data)
{
	struct job *job = data;
	struct walk *walk = job->walk;

	if (!walk) {
		walk = job->walk = MEM_NEW(struct walk);
		walk->reader = (struct await_reader){ .peek = { .tgid = job->tid, .tid = job->tid },
						      .layout = job->process.layout,
						      .types = AWAIT_READER_TYPES };
		walk->seen = TABLE_OF(uint64_t, bool);
		walk->functions = TABLE_OF(struct await_point, struct function);
		walk->runtime = job->process.runtime;
		job->err = task_lists__find(&walk->heads, &walk->reader.peek, &walk->reader.layout,
					    walk->runtime);
	}
	walk->tasks.count = walk->calls.count = 0;
	for (size_t i = 0; i + walk->calls.count < READS_PER_JOB && !job->err && !is_over(walk);
	     i++) {
		if (!walk->path.count)
			VEC_PUSH(&walk->path, walk->heads.items[--walk->heads.count]);
		step(walk);
		job->err = walk->setbacks > MAX_SETBACKS(walk->seen.count) ||
					   walk->seen.count > MAX_TASKS
				   ? -EBADMSG
				   : walk->reader.peek.err;
	}
}

static const struct frame *frame_of(struct function *function, struct task_tally *tally)
{
	char text[RUNTIME_TEXT_BYTES] = "[unknown]";
	struct frame frame = { .name = text, .kind = FRAME_INTERPRETED };

	if (function->frame)
		return function->frame;
	if (function->is_named)
		cpython_runtime.format_name(&function->name, text);
	frame.file = function->name.line ? name_text__split(text) : NULL;
	frame.line = frame.file ? function->name.line : 0;
	function->frame = task_tally__frame(tally, &frame);
	return function->frame;
}

static void add_task(struct walk *walk, const struct waiting_task *task, struct task_tally *tally)
{
	char reason[sizeof("await ") + TYPE_NAME_BYTES] = REASON_RUNNABLE;
	struct stack_draft stack;

	if (task->awaited[0])
		snprintf(reason, sizeof(reason), "await %s", task->awaited);
	stack_draft__begin(&stack, task_tally__reason(tally, reason));
	for (size_t i = task->call_count; i--;) {
		const struct await_point *point = &walk->calls.items[task->first_call + i];

		stack_draft__push(&stack, frame_of(table__find(&walk->functions, point), tally));
	}
	stack.is_truncated |= task->is_truncated;
	task_tally__add(tally, task_tally__stack(tally, &stack));
}

static void free_walk(struct walk *walk)
{
	table__done(&walk->reader.types);
	table__done(&walk->seen);
	table__done(&walk->functions);
	VEC_DONE(&walk->heads);
	VEC_DONE(&walk->path);
	VEC_DONE(&walk->tasks);
	VEC_DONE(&walk->calls);
	free(walk);
}

int asyncio__sample(const struct asyncio_process *process, uint32_t tid, struct task_tally *tally,
		    uint64_t deadline_ns)
{
	struct job job = { .process = *process, .tid = tid };

	do {
		int err = guard__call(tid, walk_on, &job, sizeof(job));

		if (err)
			return err;
		VEC_FOR_EACH(&job.walk->tasks, task)
			add_task(job.walk, task, tally);
		if (!job.err && clock__monotonic_ns() >= deadline_ns)
			job.err = -E2BIG;
	} while (!job.err && !is_over(job.walk));
	free_walk(job.walk);
	return job.err;
}

#include "libtrace/tasks/task_processes.h"

#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/sys/memory_budget.h"

/* A process whose code keeps changing, as a JIT's does, is examined less and less often. */
#define EXAMINATIONS_PER_AGE 4
#define MAX_EXAMINATION_GAP_NS (10 * NSEC_PER_SEC)
#define MAX_PROBLEMS_TOLD 16

struct process {
	struct listed_thread listed;
	bool is_listed, was_sampled;
	struct task_sources sources;
	uint64_t met_ns, next_examination_ns, examined_code_pages;
	uint64_t sampled_ns;
	/* A failure counts only if the process proves not to have exited, or called exec. */
	uint64_t failed_ns;
	int failure;
};

struct task_processes {
	const struct target_options *targets;
	struct iterator_bpf lister;
	struct task_tally *tally;
	struct task_runtimes *runtimes;
	struct table by_tgid;
	bool has_read_any;
	struct pool problems_told;
	char *held_problem; /* it is told once it is known whether anything else can be read */
	bool held_problem_is_common;
	uint64_t unread_ns;
	char *unread_cause;
};

static struct process *process_at(const struct task_processes *processes, size_t index)
{
	return table__value(&processes->by_tgid, index);
}

struct task_processes *task_processes__new(const struct target_options *targets,
					   struct iterator_bpf lister, struct task_tally *tally,
					   struct task_options options)
{
	struct task_processes processes = { targets, lister, tally,
					    task_runtimes__new(tally, options),
					    .by_tgid = TABLE_OF(uint32_t, struct process) };

	return mem__copy(&processes, sizeof(processes));
}

void task_processes__free(struct task_processes *processes)
{
	TABLE_FOR_EACH(&processes->by_tgid, i)
		task_runtimes__release(processes->runtimes, &process_at(processes, i)->sources);
	task_runtimes__free(processes->runtimes);
	table__done(&processes->by_tgid);
	pool__done(&processes->problems_told);
	free(processes->held_problem);
	free(processes->unread_cause);
	free(processes);
}

static char *describe(const struct process *process, const char *text)
{
	return mem__printf("PID %u (%.*s) %s", process->listed.tgid, COMM_SIZE,
			   process->listed.comm, text);
}

static void tell_held_problem(struct task_processes *processes)
{
	OWNED_MEM char *problem = TAKE_PTR(processes->held_problem);

	if (problem && processes->held_problem_is_common)
		log_note("%s", problem);
	else if (problem)
		log_warn("%s", problem);
}

/* Each kind is told once. */
static void note_problem(struct task_processes *processes, const struct process *process)
{
	const char *problem = process->sources.problem;
	struct pool *told = &processes->problems_told;

	if (!problem || told->count >= MAX_PROBLEMS_TOLD ||
	    pool__find(told, problem, strlen(problem)))
		return;
	pool__string(told, problem);
	tell_held_problem(processes);
	processes->held_problem = describe(process, problem);
	processes->held_problem_is_common = process->sources.problem_is_common;
}

static void examine(struct task_processes *processes, struct process *process)
{
	uint64_t now_ns = clock__monotonic_ns();

	if (process->examined_code_pages == process->listed.code_pages ||
	    now_ns < process->next_examination_ns)
		return;
	if (!task_sources__exist(&process->sources))
		process->sampled_ns = now_ns;
	if (task_runtimes__examine(processes->runtimes, process->listed.tgid, process->listed.tid,
				   &process->sources))
		process->examined_code_pages = process->listed.code_pages;
	process->next_examination_ns =
		now_ns +
		MIN((now_ns - process->met_ns) / EXAMINATIONS_PER_AGE, MAX_EXAMINATION_GAP_NS);
	processes->has_read_any |= task_sources__exist(&process->sources);
	note_problem(processes, process);
}

static void count_failure(struct task_processes *processes, struct process *process)
{
	int err = process->failure;
	OWNED_MEM char *shortage = mem__printf("has more tasks than %s can spare memory for",
					       memory_budget__tightest());

	processes->unread_ns += process->failed_ns;
	process->failed_ns = 0;
	free(processes->unread_cause);
	processes->unread_cause =
		describe(process, err == -ETIMEDOUT ? "hung a read of its memory"
				  : err == -EPERM   ? "may be read only with CAP_SYS_PTRACE"
				  : err == -E2BIG   ? "has more tasks than can be read in time"
				  : err == -ENOMEM  ? shortage
						    : "had no list of tasks where its file says");
}

static void take_thread(struct task_processes *processes, const struct listed_thread *thread)
{
	struct process *process = table__insert(&processes->by_tgid, &thread->tgid, NULL);

	if (process->is_listed)
		return;
	if (process->listed.address_space != thread->address_space) {
		task_runtimes__release(processes->runtimes, &process->sources);
		*process = (struct process){ .met_ns = clock__monotonic_ns() };
	}
	process->listed = *thread;
	process->is_listed = true;
	if (process->failed_ns)
		count_failure(processes, process);
}

static int read_list(struct task_processes *processes)
{
	OWNED_FILE FILE *file = iterator__open(processes->lister);
	struct listed_thread thread;
	int result = file ? 1 : -errno;

	TABLE_FOR_EACH(&processes->by_tgid, i)
		process_at(processes, i)->is_listed = false;
	while (result > 0 && (result = iterator__read(file, &thread, sizeof(thread))) > 0) {
		if (thread.tgid)
			take_thread(processes, &thread);
	}
	return result ? log_errno(result, "cannot list the target's processes") : 0;
}

static int update(struct task_processes *processes)
{
	int err = read_list(processes);

	for (size_t i = processes->by_tgid.count; !err && i--;) {
		struct process *process = process_at(processes, i);
		uint32_t tgid = process->listed.tgid;

		if (process->is_listed) {
			examine(processes, process);
			continue;
		}
		task_runtimes__release(processes->runtimes, &process->sources);
		table__remove(&processes->by_tgid, &tgid);
	}
	task_runtimes__forget_files(processes->runtimes);
	return err;
}

int task_processes__list(struct task_processes *processes)
{
	int err = update(processes);

	if (processes->has_read_any || !targets__are_named(processes->targets))
		tell_held_problem(processes);
	return err;
}

static int check_held_problem(const struct task_processes *processes)
{
	if (processes->held_problem && !processes->has_read_any &&
	    targets__are_named(processes->targets))
		return log_error(-ENOTSUP, "%s", processes->held_problem);
	return 0;
}

int task_processes__start(struct task_processes *processes)
{
	static const char no_tasks[] =
		"is neither a Go program nor Python 3.14; its threads' waits "
		"are in offcputime";
	const struct target_options *targets = processes->targets;
	int err = update(processes);
	bool has_any = false;

	if (err || targets->children || (!targets->tgids.ids.count && !targets->tids.ids.count))
		return err ?: check_held_problem(processes);
	TABLE_FOR_EACH(&processes->by_tgid, i)
		has_any |= task_sources__exist(&process_at(processes, i)->sources) ||
			   process_at(processes, i)->sources.has_python;
	TABLE_FOR_EACH(&processes->by_tgid, i) {
		struct process *process = process_at(processes, i);
		const struct task_sources *sources = &process->sources;
		OWNED_MEM char *line = describe(process, sources->problem ?: no_tasks);

		if (task_sources__exist(sources))
			continue;
		if (sources->problem || !has_any)
			return log_error(-ENOTSUP, "%s", line);
		if (!sources->has_python)
			log_warn("%s", line);
	}
	return 0;
}

void task_processes__begin(struct task_processes *processes, uint64_t now_ns)
{
	TABLE_FOR_EACH(&processes->by_tgid, i)
		process_at(processes, i)->sampled_ns = now_ns;
}

bool task_processes__sample(struct task_processes *processes, uint64_t now_ns)
{
	bool has_new = false;

	TABLE_FOR_EACH(&processes->by_tgid, i) {
		struct process *process = process_at(processes, i);
		struct task_owner owner = { process->listed.service, process->listed.tgid, "" };
		uint64_t span_ns = now_ns - process->sampled_ns;

		if (!task_sources__exist(&process->sources) || now_ns <= process->sampled_ns)
			continue;
		memcpy(owner.comm, process->listed.comm, sizeof(owner.comm));
		task_tally__begin_sample(processes->tally, &owner, span_ns);

		int err = task_runtimes__sample(processes->runtimes, &process->sources,
						process->listed.tid);

		/* If it was only the thread that ended, the next sample covers this one's time. */
		if (err == -ESRCH)
			continue;
		if (err) {
			process->failure = err;
			process->failed_ns += span_ns;
		}
		process->sampled_ns = now_ns;
		has_new |= !process->was_sampled;
		process->was_sampled = true;
	}
	return !has_new;
}

void task_processes__warn(struct task_processes *processes)
{
	if (processes->unread_ns)
		log_warn("the waits of %.3g s are missing, because %s",
			 (double)processes->unread_ns / NSEC_PER_SEC, processes->unread_cause);
	processes->unread_ns = 0;
}

int task_processes__check_end(struct task_processes *processes)
{
	int err = check_held_problem(processes);

	if (err)
		return err;
	tell_held_problem(processes);
	if (!processes->has_read_any)
		log_warn("no Go program and no asyncio of Python 3.14 was seen; threads' waits are "
			 "in offcputime");
	return 0;
}

#include "libtrace/stacks/capture.h"

#include <fcntl.h>
#include <inttypes.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/maps.h"
#include "libtrace/kern/vmap_lock.h"
#include "libtrace/session/ring.h"
#include "libtrace/stacks/code_scope.h"
#include "libtrace/stacks/eviction.h"
#include "libtrace/stacks/intake.h"
#include "libtrace/stacks/map_sizes.h"
#include "libtrace/stacks/stack_snapshot.h"
#include "libtrace/sys/counters.h"
#include "libtrace/sys/descriptors.h"
#include "libtrace/guard/file_proxy.h"
#include "libtrace/sys/memory_budget.h"

#define MEMORY_CHECK_NS (50 * NSEC_PER_MSEC)

const struct stored_stack *stack_capture__keep(struct stack_capture *capture,
					       struct raw_stack *stack,
					       const struct runtime_thread *thread)
{
	if (!(stack->flags & STACK_IS_KERNEL)) {
		struct stack_words words = raw_stack__lend(stack);

		code_maps__note_use(capture->code_maps, stack->words, stack->count);
		runtimes__resolve(code_maps__runtimes(capture->code_maps), thread,
				  capture->config.max_depth, &words);
		raw_stack__take_back(stack, &words);
	} else if (stack->count + 1 >= capture->max_kernel_frames) {
		/* The kernel stops without a word, and its limit counts a skipped frame. */
		stack->flags |= STACK_IS_TRUNCATED;
	}
	naming__arrive(capture->naming, stack, thread->tgid, thread->tid);
	return tally__intern(&capture->tally, stack);
}

static void warn_of_unread_files(const struct stack_capture *capture)
{
	/* A failure to start has had its one line. */
	if (capture->has_started && descriptors__take_shortage())
		log_warn("names and callers may be missing, because the tool ran out of file "
			 "descriptors; raise ulimit -n, which is %ld",
			 sysconf(_SC_OPEN_MAX));
	if (memory_budget__take_lost_names())
		log_warn("some names, lines or callers are missing, because %s is short of memory "
			 "for a file's tables; run the tool where there is more",
			 memory_budget__tightest());
}

/* Once no program can be holding an entry, deleting them all loses nothing. */
int stack_capture__collect(struct stack_capture *capture)
{
	if (capture->finished)
		return 0;
	capture->bpf.control->bypass = true;
	maps__wait_for_programs();

	int err = stack_intake__empty_counts(capture);

	capture->bpf.control->bypass = false;
	for (int kind = 0; kind < LOSS_KINDS; kind++)
		capture->loss[kind] = loss__read(capture->bpf.loss, kind);
	if (capture->kernel_symbols)
		kernel_symbols__expire(capture->kernel_symbols);
	perf_maps__refresh(capture->perf_maps);
	warn_of_unread_files(capture);
	for (char *line; (line = runtimes__next_problem(code_maps__runtimes(capture->code_maps)));
	     free(line))
		log_warn("%s", line);
	return err;
}

int stack_capture__finish(struct stack_capture *capture)
{
	int err = stack_capture__collect(capture);

	capture->finished = true;
	return err;
}

static const struct stack *find_stack(struct stack_capture *capture, uint64_t id)
{
	return naming__stack(capture->naming, stack_intake__find(capture, id));
}

struct task_stacks stack_capture__find(struct stack_capture *capture, uint64_t kernel_id,
				       uint64_t user_id, bool was_lost)
{
	struct task_stacks task = { .kernel = find_stack(capture, kernel_id) };

	task.user = find_stack(capture, user_id);
	if (was_lost || (kernel_id && !task.kernel) || (user_id && !task.user))
		capture->events_without_stack++;
	else
		stack_summary__add(&capture->summary, &task, 1, 1);
	return task;
}

static void warn_of_events(const struct stack_capture *capture)
{
	if (!capture->events_without_stack)
		return;
	if (capture->tally.allowance.has_refused)
		log_warn("%" PRIu64 " stacks found no room; %s could spare no memory for more "
			 "stacks, so run the tool where there is more",
			 capture->events_without_stack, memory_budget__tightest());
	else
		log_warn("%" PRIu64 " stacks found no room; narrow the target or the events",
			 capture->events_without_stack);
}

int stack_capture__warn(struct stack_capture *capture)
{
	if (!session__is_last_report(capture->session))
		return 0;

	int err = stack_capture__finish(capture);

	if (err)
		return err;
	warn_of_events(capture);
	if (capture->kernel_symbols && kernel_symbols__problem(capture->kernel_symbols))
		log_warn("%s", kernel_symbols__problem(capture->kernel_symbols));
	if (modules__problem(capture->modules))
		log_warn("%s", modules__problem(capture->modules));
	stack_summary__print(&capture->summary, &session__options(capture->session)->targets,
			     capture->perf_maps, capture->modules);
	return 0;
}

static int on_report(void *capture)
{
	return stack_capture__warn(capture);
}

/* Waiting to be killed would lose the report, and under memory.oom.group the neighbours too. */
static int give_way_if_short(void *context)
{
	struct stack_capture *capture = context;

	if (capture->gave_way || allowance__review(&capture->tally.allowance))
		return 0;
	capture->gave_way = true;
	session__end(capture->session);
	log_warn("the trace ends early, because %s is running out of memory; run the tool where "
		 "there is more",
		 memory_budget__tightest());
	return 0;
}

static int on_loaded(void *context)
{
	struct stack_capture *capture = context;

	if (modules__problem(capture->modules))
		return log_error(-EINVAL, "%s", modules__problem(capture->modules));
	capture->naming = naming__new(&capture->tally.store, capture->code_maps,
				      capture->kernel_symbols, capture->perf_maps);
	if (capture->config.user)
		perf_map_watch__start(capture->session, &capture->bpf.perf_maps,
				      capture->perf_maps);
	session__every_after(capture->session, MEMORY_CHECK_NS,
			     &capture->tally.allowance.next_look_ns, give_way_if_short, capture);
	stack_eviction__start(capture);
	return capture->config.user ? runtime_scout__start(&capture->scout, capture->session,
							   code_maps__runtimes(capture->code_maps))
				    : 0;
}

static int on_started(void *context)
{
	struct stack_capture *capture = context;

	capture->has_started = true;
	return 0;
}

static void describe_progress(void *context, char *text, size_t size)
{
	const struct stack_capture *capture = context;

	snprintf(text, size, "%zu distinct stacks", capture->tally.store.stacks.count);
}

void stack_capture__need_kernel_symbols(struct stack_capture *capture)
{
	if (!capture->kernel_symbols)
		capture->kernel_symbols = kernel_symbols__new(KALLSYMS_PATH);
}

static uint32_t max_kernel_frames(void)
{
	OWNED_COUNTERS struct counters setting = {};

	counters__read(&setting, AT_FDCWD, "/proc/sys/kernel/perf_event_max_stack", COUNTERS_BARE);

	double frames = counters__value(&setting, "", 0);

	return frames >= 0 && frames < MAX_KERNEL_FRAMES ? (uint32_t)frames : MAX_KERNEL_FRAMES;
}

static void start_tally(struct stack_capture *capture)
{
	const struct stack_options *options = capture->options;

	tally__init(&capture->tally, options->max_stacks ?: DEFAULT_MAX_STACKS,
		    options->max_records ?: DEFAULT_MAX_RECORDS);
	capture->tally.named_word_bytes = (options->symbols.inlines ? 3 : 1) * sizeof(void *);
}

static void free_capture(void *context)
{
	struct stack_capture *capture = context;

	VEC_FOR_EACH(&capture->snapshots, snapshot)
		stack_snapshot__free(*snapshot);
	VEC_DONE(&capture->snapshots);
	runtime_scout__done(&capture->scout);
	tally__done(&capture->tally);
	stack_summary__done(&capture->summary);
	naming__free(capture->naming);
	if (capture->has_started && capture->config.user)
		code_maps__log_walk_ends(capture->code_maps);
	code_maps__free(capture->code_maps);
	kernel_symbols__free(capture->kernel_symbols);
	warn_of_unread_files(capture);
	perf_maps__free(capture->perf_maps);
	modules__free(capture->modules);
	free(capture);
}

static void choose_runtimes(struct stack_capture *capture)
{
	struct runtimes *runtimes = code_maps__runtimes(capture->code_maps);

	if (capture->options->symbols.lines)
		runtimes__want_lines(runtimes);
	capture->config.runtimes = capture->options->walks_others
					   ? ALL_RUNTIMES
					   : runtime_scout__choose(capture->session, runtimes);
	log_debug("BPF has the steps of %d runtimes", __builtin_popcount(capture->config.runtimes));
}

struct stack_capture *stack_capture__new(struct session *session, struct stacks_bpf bpf,
					 const struct stack_options *options)
{
	static const struct part part = { .loaded = on_loaded,
					  .started = on_started,
					  .report = on_report,
					  .free = free_capture,
					  .progress = describe_progress };
	size_t scope = code_scope__choose(&session__options(session)->targets, options);
	struct stack_capture *capture = MEM_NEW(struct stack_capture);

	capture->session = session;
	capture->bpf = bpf;
	capture->options = options;
	capture->config = stack_options__config(options);
	if (capture->config.user)
		file_proxy__start();
	capture->modules = modules__new(&options->symbols);
	capture->perf_maps = perf_maps__new();
	capture->code_maps = code_maps__new(bpf.code, capture->modules, scope);
	if (capture->config.user) {
		choose_runtimes(capture);
		capture->config.vmap_lock = vmap_lock__locate();
	}
	*bpf.config = capture->config;
	stack_maps__size(&bpf);
	start_tally(capture);
	stack_summary__init(&capture->summary);
	capture->max_kernel_frames = max_kernel_frames();
	if (capture->config.kernel)
		stack_capture__need_kernel_symbols(capture);
	capture->ring = ring__open(session, bpf.ring, stack_intake__take_message, capture);
	return session__own(session, &part, capture);
}

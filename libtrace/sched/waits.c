#include "libtrace/sched/waits.h"

#include <inttypes.h>
#include <string.h>

#include "bpf/abi/stacks/time_tag.h"
#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/parse.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/sched/sweep.h"
#include "libtrace/sched/wakers.h"
#include "libtrace/session/ring.h"

/* The compiler may have made several copies of finish_task_switch(). */
#define MAX_RESUME_FUNCTIONS 4

struct waits {
	struct stack_capture *capture;
	struct waits_bpf bpf;
	uint64_t reported_loss[LOSS_KINDS];
	struct kernel_function resume_functions[MAX_RESUME_FUNCTIONS];
	size_t resume_count;
	struct table woke_late; /* the kernel's tids */
	struct sweep_gaps gaps;
	uint64_t tag_at_end; /* of a wait that the end of the recording cut */
	open_waits_handler *on_open_waits;
	void *context;
};

const char *waits__set_states(const struct cli_option *row, const char *value)
{
	struct wait_states *states = row->dest;
	uint64_t mask;

	if (!parse__u64(value, &mask) && mask <= UINT32_MAX) {
		*states = (struct wait_states){ mask ? 0 : WAIT_STATE_R, mask };
		return NULL;
	}
	*states = (struct wait_states){ (strchr(value, 'R') ? WAIT_STATE_R : 0) |
						(strchr(value, 'S') ? WAIT_STATE_S : 0) |
						(strchr(value, 'D') ? WAIT_STATE_D : 0),
					0 };
	if (!states->letters || value[strspn(value, "RSD,")])
		return "some of the letters R, S and D, or a number";
	return NULL;
}

static int check_options(const struct wait_tool_options *options)
{
	if (options->waits.min_us > options->waits.max_us)
		return cli__usage_error("-m exceeds -M, so no wait could pass; lower -m");
	if (options->session.targets.kind == TASKS_KERNEL && options->stacks.halves == STACKS_USER)
		return cli__usage_error("kernel threads have no user stacks; drop -k or -U");
	return 0;
}

struct session *waits__new_session(const struct wait_tool_options *options)
{
	int err = check_options(options);
	struct session *session = err ? NULL : session__new(&options->session);

	if (session && options->session.schedule.interval_ns)
		err = stack_output__check_intervals(session__outputs(session), false);
	if (!err)
		return session;
	session__free(session);
	errno = -err;
	return NULL;
}

/*
 * An x86 kprobe reports an address one byte into its function. Unless ftrace's no-op lies there,
 * the kernel's unwinder takes the first push for done, and finds no caller.
 */
static bool kprobes_give_stacks(struct stack_capture *capture)
{
	struct kernel_function unused;

	stack_capture__need_kernel_symbols(capture);
	return !ARCH_X86_64 || kernel_symbols__find_unique(capture->kernel_symbols,
							   "kprobe_ftrace_handler", &unused, 1);
}

/* Returns false if the kernel has no hook in a thread that has just got its CPU back. */
static bool choose_resume_hook(struct waits *waits, bool wanted)
{
	struct stack_capture *capture = waits->capture;
	bool has_tracepoint = wanted && features__tracepoint_arguments("sched_exit_tp") >= 0;

	if (wanted && !has_tracepoint && features__has_kprobes() && !privileges__perf_is_closed() &&
	    kprobes_give_stacks(capture)) {
		waits->resume_count =
			kernel_symbols__find_unique(capture->kernel_symbols, "finish_task_switch",
						    waits->resume_functions, MAX_RESUME_FUNCTIONS);
	}
	bpf_program__set_autoload(waits->bpf.on_resume, has_tracepoint);
	bpf_program__set_autoload(waits->bpf.on_resume_kprobe, waits->resume_count > 0);
	log_debug("stacks are taken at %s", has_tracepoint	  ? "sched_exit_tp"
					    : waits->resume_count ? "finish_task_switch"
								  : "switch-out");
	return has_tracepoint || waits->resume_count;
}

static int attach_resume_probes(void *context)
{
	struct waits *waits = context;
	const struct bpf_program *program = waits->bpf.on_resume_kprobe;

	for (size_t i = 0; i < waits->resume_count; i++) {
		const char *name = waits->resume_functions[i].name;

		if (session__keep_link(waits->capture->session,
				       bpf_program__attach_kprobe(program, false, name)))
			return log_errno(-errno, "cannot attach a kprobe to %s", name);
	}
	return 0;
}

static int open_first_waits(void *context)
{
	struct waits *waits = context;
	struct stack_store *store = &waits->capture->tally.store;
	OWNED_VEC struct sleepers sleepers = {};
	int err = sweep__run(waits->capture, waits->bpf.sweep, &sleepers, &waits->gaps);

	VEC_FOR_EACH(&sleepers, sleeper) {
		uint32_t tid = sleeper->thread.kernel_tid;

		if (sleeper->found_no_room)
			continue;
		stack_store__define(store, SWEPT_STACK_ID(tid, false), sleeper->kernel);
		stack_store__define(store, SWEPT_STACK_ID(tid, true), sleeper->user);
	}
	return err;
}

static void note_late_wait(void *context, struct stack_key *key)
{
	struct waits *waits = context;
	uint32_t kernel_tid = (uint32_t)key->tag;

	if (key->tag & WAIT_TAG_LATE) {
		table__insert(&waits->woke_late, &kernel_tid, NULL);
		key->tag = waits->tag_at_end;
	}
}

static void add_open_wait(struct waits *waits, const struct sleeper *sleeper)
{
	struct tally *tally = &waits->capture->tally;
	const struct swept_thread *thread = &sleeper->thread;
	struct tally_key key = { .service = thread->service, .tag = waits->tag_at_end };

	if (sleeper->found_no_room || !tally__translate(tally, &thread->task, &key.task) ||
	    !tally__translate(tally, &thread->waker, &key.peer)) {
		tally->overflow.stacks += thread->weight;
		return;
	}
	key.task.kernel = sleeper->kernel;
	key.task.user = sleeper->user;
	tally__add(tally, &key, thread->weight);
}

/* A thread that woke before its stack had been read has recorded the wait itself. */
static int close_last_waits(void *context)
{
	struct waits *waits = context;
	OWNED_VEC struct sleepers sleepers = {};

	/* These may be the longest waits of all. */
	allowance__grant(&waits->capture->tally.allowance);

	int err = sweep__run(waits->capture, waits->bpf.sweep, &sleepers, &waits->gaps)
			  ?: stack_capture__finish(waits->capture);

	allowance__grant(&waits->capture->tally.allowance);
	sweep_gaps__warn(&waits->gaps);
	if (waits->on_open_waits)
		return err ?: waits->on_open_waits(waits->context, &sleepers);
	VEC_FOR_EACH(&sleepers, sleeper) {
		if (!table__find(&waits->woke_late, &sleeper->thread.kernel_tid))
			add_open_wait(waits, sleeper);
	}
	return err;
}

/* Holds the stacks that threads have put by. Notes in `slept_on`, unless NULL, those that did. */
static int settle_threads(struct waits *waits, struct table *slept_on)
{
	OWNED_FILE FILE *file = iterator__open(waits->bpf.settle);
	struct settled_thread thread;
	int result = file ? 1 : -errno;

	while (result > 0 && (result = iterator__read(file, &thread, sizeof(thread))) > 0) {
		for (size_t i = 0; i < ARRAY_SIZE(thread.stack_ids); i++)
			stack_store__hold(&waits->capture->tally.store, thread.stack_ids[i]);
		if (slept_on && thread.has_slept_on)
			table__insert(slept_on, &thread.kernel_tid, NULL);
	}
	return result ? log_errno(result, "cannot list the sleeping threads") : 0;
}

static int hold_stacks(void *waits)
{
	return settle_threads(waits, NULL);
}

/* Each interval gets its share of a long wait, so that a thread that hangs shows in them all. */
static int split_open_waits(void *context)
{
	struct waits *waits = context;
	struct table slept_on = TABLE_OF(uint32_t, bool);
	OWNED_VEC struct sleepers sleepers = {};
	int err = sweep__run(waits->capture, waits->bpf.sweep, &sleepers, &waits->gaps)
			  ?: settle_threads(waits, &slept_on)
			  ?: ring__drain(waits->capture->ring);

	VEC_FOR_EACH(&sleepers, sleeper) {
		if (table__find(&slept_on, &sleeper->thread.kernel_tid))
			add_open_wait(waits, sleeper);
	}
	table__done(&slept_on);
	return err;
}

static uint64_t to_ns(int64_t us)
{
	return MIN((uint64_t)us, INT64_MAX / NSEC_PER_USEC) * NSEC_PER_USEC;
}

static void label_waker(void *context, struct task_stacks *waker)
{
	struct waits *waits = context;

	wakers__label(waits->capture->naming, waker);
	if (!waits->capture->config.kernel)
		waker->kernel = NULL;
}

/* Since the last report. */
static uint64_t take_loss(struct waits *waits, enum loss_kind kind)
{
	uint64_t loss = waits->capture->loss[kind] - waits->reported_loss[kind];

	waits->reported_loss[kind] += loss;
	return loss;
}

static int warn_of_loss(void *context)
{
	struct waits *waits = context;
	uint64_t unfollowed = take_loss(waits, LOSS_THREAD_STATE);
	uint64_t unpaired = take_loss(waits, LOSS_UNPAIRED);
	uint64_t sampled_ns = take_loss(waits, LOSS_SAMPLED);

	if (unfollowed)
		log_warn("%" PRIu64 " waits were lost, for want of room to follow more threads; "
			 "narrow the target",
			 unfollowed);
	if (unpaired)
		log_warn("%" PRIu64 " waits were lost, because the kernel did not report their end",
			 unpaired);
	if (sampled_ns)
		log_warn("waits under 1 ms were sampled to keep the cost low (%.3g%% of the "
			 "total); --exact takes every one",
			 100.0 * (double)sampled_ns /
				 (double)MAX(waits->capture->reported_weight, sampled_ns));
	return 0;
}

static void free_waits(void *context)
{
	struct waits *waits = context;

	table__done(&waits->woke_late);
	free(waits);
}

struct waits *waits__new(struct stack_capture *capture, struct waits_bpf bpf,
			 const struct wait_options *options)
{
	/* The resume probe goes in before the switch hook, which leaves work for it. */
	static const struct part part = { .loaded = attach_resume_probes,
					  .attached = open_first_waits,
					  .stopped = close_last_waits,
					  .report = warn_of_loss,
					  .free = free_waits };
	struct waits *waits = MEM_NEW(struct waits);
	bool is_named = targets__are_named(&session__options(capture->session)->targets);

	waits->capture = capture;
	waits->bpf = bpf;
	waits->woke_late = TABLE_OF(uint32_t, bool);
	waits->tag_at_end = options->tags_time ? TIME_TAG_WAIT_UNTIL_END : 0;
	capture->hooks = (struct stack_hooks){ .inspect = note_late_wait,
					       .amend = label_waker,
					       .end_interval = split_open_waits,
					       .hold = hold_stacks,
					       .context = waits };
	/* A waker's kernel frames say whether it was an interrupt, even under -U. */
	if (capture->options->walks_others)
		stack_capture__need_kernel_symbols(capture);
	*bpf.config = (struct wait_config){
		.min_ns = to_ns(options->min_us),
		.max_ns = options->max_us == INT64_MAX ? 0 : to_ns(options->max_us + 1) - 1,
		.state_letters = options->states.letters,
		.state_mask = options->states.mask,
		.exact = options->exact,
		.tags_time = options->tags_time,
		.sleepers = options->sleepers == SLEEPERS_IF_NAMED
				    ? is_named
				    : options->sleepers == SLEEPERS_ALWAYS,
		.stacks_at_switch_out =
			bpf.on_resume && !choose_resume_hook(waits, !options->stacks_at_switch_out),
	};
	return session__own(capture->session, &part, waits);
}

void waits__send_as_events(struct waits *waits, open_waits_handler *handler, void *context)
{
	waits->bpf.config->sends_events = waits->bpf.config->exact = true;
	waits->on_open_waits = handler;
	waits->context = context;
}

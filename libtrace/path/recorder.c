#include "libtrace/path/recorder.h"

#include <inttypes.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"
#include "libtrace/path/lanes.h"
#include "libtrace/sched/calls.h"
#include "libtrace/sched/sweep.h"
#include "libtrace/stacks/sampler.h"
#include "libtrace/sys/cpus.h"
#include "libtrace/sys/memory_budget.h"
#include "libtrace/sys/timens.h"

#define CPU_BYTES (8 << 20)
#define MIN_CPU_BYTES (1 << 20)
#define HOST_BYTES (128 << 20)
#define SMALL_STACK_RING_BYTES (2 << 20)
#define MAX_HOST_BYTES (2ULL << 30)
/* A span's first runs began before it did. This far back lies their start, or a sample of them. */
#define MARGIN_NS (100 * NSEC_PER_MSEC)
#define TICK_NS (100 * NSEC_PER_MSEC)
/* For a whole run. */
#define MAX_KEPT_RECORDS 1000000
/* A copied record may take this much, with its index and its pieces. */
#define BYTES_PER_KEPT 320
/* So many fit in the budget's margin, and take less time to copy than it does to read. */
#define FEW_RECORDS 2048
/* Each costs a pass over all threads. */
#define MAX_SWEEPS_PER_SPAN 8

struct recorder {
	struct recorder_bpf bpf;
	const struct recorder_options *options;
	struct stack_capture *capture;
	struct lanes lanes;
	uint64_t *read; /* with keeps_all */
	/* It serves the spans between these times, until the next tick. */
	struct excerpt excerpt;
	uint64_t from_ns, to_ns, whole_since_ns;
	bool has_snapshot, has_lacked_memory;
	uint64_t outreached; /* spans */
	struct sweep_gaps gaps;
};

/* A virtual machine may have room for a hundred more, which would take most of the memory. */
static size_t present_cpus(void)
{
	return cpus__limit("/sys/devices/system/cpu/present");
}

static size_t bytes_of(const struct bpf_map *map)
{
	return (size_t)bpf_map__max_entries(map) * bpf_map__value_size(map);
}

static const volatile void *map_array(const struct bpf_map *map, const volatile void *mapped)
{
	void *memory =
		mapped ? NULL
		       : mmap(NULL, bytes_of(map), PROT_READ, MAP_SHARED, bpf_map__fd(map), 0);

	return mapped ?: memory == MAP_FAILED ? NULL : memory;
}

/* Until the next tick only, or the lanes would count a second time, as the tool's own memory. */
static int map_lanes(struct recorder *recorder)
{
	struct lanes *lanes = &recorder->lanes;

	lanes->slots = map_array(recorder->bpf.slots, lanes->slots);
	lanes->cpus = map_array(recorder->bpf.cpus, lanes->cpus);
	return lanes->slots && lanes->cpus ? 0
					   : log_errno(-errno, "cannot map the recorder's memory");
}

static void unmap_lanes(struct recorder *recorder)
{
	if (recorder->lanes.slots)
		munmap((void *)TAKE_PTR(recorder->lanes.slots), bytes_of(recorder->bpf.slots));
	if (recorder->lanes.cpus)
		munmap((void *)TAKE_PTR(recorder->lanes.cpus), bytes_of(recorder->bpf.cpus));
}

static int add_snapshot(struct recorder *recorder)
{
	OWNED_FILE FILE *file = iterator__open(recorder->bpf.snapshot);
	struct record record;
	int result = file ? 1 : -errno;

	while (result > 0 && (result = iterator__read(file, &record, sizeof(record))) > 0)
		excerpt__add(&recorder->excerpt, &record);
	return result ? log_errno(result, "cannot list the target's threads") : 0;
}

static bool has_memory_for(size_t records)
{
	return records <= FEW_RECORDS || memory_budget__allows(records * BYTES_PER_KEPT);
}

static int copy_lanes(struct recorder *recorder, uint64_t from_ns)
{
	struct lanes *lanes = &recorder->lanes;
	int err = map_lanes(recorder);

	if (err)
		return err;
	recorder->has_lacked_memory |=
		lanes__limit_copy(lanes, from_ns, recorder->read, has_memory_for);

	uint64_t ns = lanes__copy(lanes, from_ns, recorder->read, &recorder->excerpt);

	recorder->whole_since_ns = MAX(recorder->whole_since_ns, ns);
	return 0;
}

static int update_excerpt(struct recorder *recorder, const struct trigger *trigger)
{
	/* Unless the span ends in a known run, it may end in a wait that has no record yet. */
	bool needs_snapshot = !trigger->has_run;

	if (recorder->excerpt.index.count && recorder->from_ns <= trigger->began_ns &&
	    trigger->end_ns <= recorder->to_ns && needs_snapshot <= recorder->has_snapshot)
		return 0;
	if (!recorder->read) {
		excerpt__done(&recorder->excerpt);
		recorder->whole_since_ns = 0;
	}
	recorder->to_ns = timens__kernel_now_ns();
	recorder->from_ns = trigger->began_ns - MIN(trigger->began_ns, MARGIN_NS);
	recorder->has_snapshot = needs_snapshot;

	int err = needs_snapshot ? add_snapshot(recorder) : 0;

	err = err ?: copy_lanes(recorder, recorder->from_ns - MIN(recorder->from_ns, MARGIN_NS));
	excerpt__index(&recorder->excerpt);
	return err;
}

static int read_sleeper(struct recorder *recorder, const struct record *wait,
			struct task_stacks *task)
{
	struct stack_capture *capture = recorder->capture;
	OWNED_VEC struct sleepers sleepers = {};

	recorder->bpf.wanted->tid = wait->tid;
	recorder->bpf.wanted->run = wait->run;

	int err = sweep__run(capture, recorder->bpf.sweep, &sleepers, &recorder->gaps);

	VEC_FOR_EACH(&sleepers, sleeper) {
		task->kernel = naming__stack(capture->naming, sleeper->kernel);
		task->user = naming__stack(capture->naming, sleeper->user);
	}
	return err;
}

static int name_stack(struct recorder *recorder, struct span *span, const struct record *record,
		      int *sweeps)
{
	bool is_new = false;
	struct task_stacks *task = record ? table__insert(&span->stacks, &record, &is_new) : NULL;

	if (!is_new)
		return 0;
	if (record->kind == RECORD_WAIT)
		return ++*sweeps <= MAX_SWEEPS_PER_SPAN ? read_sleeper(recorder, record, task) : 0;
	*task = stack_capture__find(recorder->capture, record->stack.kernel, record->stack.user,
				    false);
	return 0;
}

int recorder__explain(struct recorder *recorder, struct span *span)
{
	uint64_t cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID);
	int sweeps = 0, err = update_excerpt(recorder, &span->trigger);

	span->stacks = TABLE_OF(const struct record *, struct task_stacks);
	path__find(&span->path, &recorder->excerpt, &span->trigger);
	span->search_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	recorder->outreached += span->trigger.began_ns < recorder->whole_since_ns;
	VEC_FOR_EACH(&span->path.pieces, piece)
		err = err ?: name_stack(recorder, span, piece->stack, &sweeps);
	VEC_FOR_EACH(&span->path.waits, wait)
		err = err ?: name_stack(recorder, span, wait->stack, &sweeps);
	span__doubt_go(span);
	return err;
}

static void hold_stack(void *store, const struct record *record)
{
	if (record->kind == RECORD_STACK || record->kind == RECORD_SAMPLE) {
		stack_store__hold(store, record->stack.kernel);
		stack_store__hold(store, record->stack.user);
	}
}

static int hold_stacks(void *context)
{
	struct recorder *recorder = context;
	struct stack_store *store = &recorder->capture->tally.store;
	int err = map_lanes(recorder);

	if (err)
		return err;
	lanes__visit(&recorder->lanes, LANE_NOTES, hold_stack, store);
	VEC_FOR_EACH(&recorder->excerpt.records, record)
		hold_stack(store, record);
	return 0;
}

static int on_tick(void *context)
{
	struct recorder *recorder = context;
	size_t count = recorder->excerpt.records.count;

	if (recorder->read)
		return count < MAX_KEPT_RECORDS && has_memory_for(count) ? copy_lanes(recorder, 0)
									 : 0;
	unmap_lanes(recorder);
	excerpt__done(&recorder->excerpt);
	if (count)
		malloc_trim(0);
	return 0;
}

static int on_loaded(void *self)
{
	struct recorder *recorder = self;

	session__every(recorder->capture->session, TICK_NS, on_tick, recorder);
	return map_lanes(recorder);
}

static int on_report(void *self)
{
	struct recorder *recorder = self;
	uint64_t reach_ns = log_verbose && !map_lanes(recorder)
				    ? lanes__reach_ns(&recorder->lanes, LANE_SHORT_WAITS)
				    : 0;

	if (reach_ns)
		log_debug("short waits were kept for %" PRIu64 " ms",
			  (uint64_t)(reach_ns / NSEC_PER_MSEC));
	if (recorder->outreached && recorder->has_lacked_memory)
		log_warn(
			"%s had too little memory for a copy of the recorder, so part of some paths "
			"may be unknown; run the tool where there is more, or narrow the target",
			memory_budget__tightest());
	else if (recorder->outreached && recorder->read)
		log_warn(
			"the command made more records than could be kept, so part of its path may be "
			"unknown; trace a part of it");
	else if (recorder->outreached)
		log_warn(
			"the recorder had overwritten the start of %" PRIu64
			" spans, so part of their paths may be unknown; raise --buffer, or narrow the target",
			recorder->outreached);
	if (present_cpus() > recorder->lanes.cpu_count)
		log_warn("what ran on the CPUs that were added meanwhile is unknown; trace again");
	sweep_gaps__warn(&recorder->gaps);
	return 0;
}

static void on_free(void *self)
{
	struct recorder *recorder = self;

	unmap_lanes(recorder);
	excerpt__done(&recorder->excerpt);
	free(recorder->read);
	free(recorder);
}

static void choose_hooks(struct recorder_bpf *bpf, const struct recorder_options *options)
{
	bool by_syscalls =
		options->by_syscalls || features__tracepoint_arguments("sock_send_length") < 0;

	bpf_program__set_autoload(bpf->on_leave, bpf->waits.config->stacks_at_switch_out);
	bpf_program__set_autoload(bpf->on_receive, !by_syscalls);
	bpf_program__set_autoload(bpf->on_send, !by_syscalls);
	bpf_program__set_autoload(bpf->on_syscall, by_syscalls);
	for (size_t i = 0; i < ARRAY_SIZE(bpf->x86_hooks); i++)
		bpf_program__set_autoload(bpf->x86_hooks[i],
					  features__has_hook_of(bpf->x86_hooks[i]));
}

static void size_maps(struct recorder *recorder)
{
	const struct recorder_options *options = recorder->options;
	struct recorder_config *config = recorder->bpf.config;
	size_t cpus = present_cpus();
	size_t bytes = options->megabytes ? (size_t)options->megabytes << 20
					  : MAX(MIN(HOST_BYTES / cpus, CPU_BYTES), MIN_CPU_BYTES);

	while (!options->megabytes && bytes > MIN_CPU_BYTES &&
	       !memory_budget__allows(4 * cpus * bytes))
		bytes /= 2;
	lanes__lay_out(config, MIN(bytes, MAX_HOST_BYTES / cpus));
	config->long_ns = MIN(MAX(options->slower_ns / 10, 100 * NSEC_PER_USEC), NSEC_PER_MSEC);
	config->has_accounts = features__keeps_sched_info();
	bpf_map__set_max_entries(recorder->bpf.slots, cpus * config->cpu_slots);
	bpf_map__set_max_entries(recorder->bpf.cpus, cpus);
	/* No stack is counted in the kernel, and few are taken on each CPU. */
	bpf_map__set_max_entries(recorder->bpf.stacks.counts, 1);
	if (cpus <= 2)
		bpf_map__set_max_entries(recorder->bpf.stacks.ring, SMALL_STACK_RING_BYTES);
	recorder->lanes =
		(struct lanes){ *config, .cpu_count = cpus,
				.has_early_stacks =
					recorder->bpf.waits.config->stacks_at_switch_out };
	if (options->keeps_all)
		recorder->read = mem__alloc(cpus * LANE_COUNT, sizeof(uint64_t));
}

struct recorder *recorder__new(struct session *session, struct recorder_bpf bpf,
			       const struct recorder_options *options)
{
	static const struct part part = { .loaded = on_loaded,
					  .report = on_report,
					  .free = on_free };
	/* No wait is long enough to be summed: it is wanted for the hooks, and the waits under way.
	 */
	struct wait_options waits = { .min_us = INT64_MAX,
				      .max_us = INT64_MAX,
				      .stacks_at_switch_out = options->stacks_at_switch_out };
	/* A span that is just slow enough gets about five samples. */
	int64_t hertz = 5 * NSEC_PER_SEC / MAX(options->slower_ns, 1);
	struct recorder *recorder = MEM_NEW(struct recorder);

	recorder->bpf = bpf;
	recorder->options = options;
	recorder->capture = stack_capture__new(session, bpf.stacks, &options->stacks);
	waits__new(recorder->capture, bpf.waits, &waits);
	recorder->capture->hooks = (struct stack_hooks){ .hold = hold_stacks, .context = recorder };
	sampler__new(session, bpf.on_sample,
		     &(struct sampler_options){
			     .frequency_hz = options->frequency_hz ?: MIN(MAX(hertz, 100), 500) - 1,
			     .cpu = SAMPLER_ALL_CPUS });
	*bpf.call_kinds = native_call_kinds;
	choose_hooks(&recorder->bpf, options);
	size_maps(recorder);
	return session__own(session, &part, recorder);
}

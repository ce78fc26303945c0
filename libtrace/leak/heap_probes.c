#include "libtrace/leak/heap_probes.h"

#include <bpf/bpf.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/probe/kernel/support.h"
#include "libtrace/stacks/sampler.h"
#include "libtrace/sys/signals.h"

#define LOOK_NS (20 * NSEC_PER_MSEC)
#define MAX_LOOKS 50

/* It outlives the probes' parts. */
struct heap_plan {
	struct allocators allocators;
	struct probe_finder finder;
	struct probe_options options;
	char *pattern;
	struct probe_plan *plan;
};

/* A thread, since the main one may be naming stacks or waiting for its reader. */
struct watchdog {
	struct attacher *attacher;
	const struct blocks *blocks;
	struct heap_bpf bpf;
	pthread_t thread;
	int stop_fd; /* negative while there is no thread */
};

static void free_plan(void *self)
{
	struct heap_plan *heap = self;

	if (heap->plan)
		probe_plan__free(heap->plan);
	allocators__done(&heap->allocators);
	free(heap->pattern);
	free(heap);
}

/* -ENODATA, which is not reported, if no allocator was found. */
static int make_plan(struct session *session, const struct leak_options *options,
		     struct probe_plan **ret_plan)
{
	static const struct part part = { .free = free_plan };
	const struct target_options *targets = &session__options(session)->targets;
	struct heap_plan *heap = session__own(session, &part, MEM_NEW(struct heap_plan));

	allocators__init(&heap->allocators, options->prefix, targets->command);
	heap->finder = (struct probe_finder){ options->object ? NULL : allocators__name_file,
					      allocators__add_file, &heap->allocators };
	heap->pattern = mem__printf("p:%s:malloc", options->object ?: "c");
	heap->options = (struct probe_options){ .pattern = heap->pattern,
						.finder = &heap->finder,
						.max_probes = INT32_MAX,
						.is_timed = true };

	int err = probe_plan__new(&heap->options, targets, &heap->plan)
			  ?: probe_plan__make(heap->plan, targets);

	*ret_plan = heap->plan;
	return err;
}

static void name_allocators(const struct probe_points *points)
{
	VEC_FOR_EACH(&points->binaries, binary) {
		bool is_probed = false;

		VEC_FOR_EACH(&points->all, point)
			is_probed |= point->binary == *binary;
		if (is_probed)
			log_debug("the allocator is in %s", (*binary)->path);
		else
			log_warn("%s has no symbol for malloc, so only the mappings of process %u "
				 "are shown; trace it alone for its resident set",
				 (*binary)->path, (*binary)->mapping.tgid);
	}
}

static void *await_alarm(void *self)
{
	struct watchdog *watchdog = self;
	struct pollfd fds[] = { { .fd = bpf_map__fd(watchdog->bpf.alarm), .events = POLLIN },
				{ .fd = watchdog->stop_fd, .events = POLLIN } };

	while (poll(fds, ARRAY_SIZE(fds), -1) <= 0)
		continue;
	if (fds[0].revents)
		attacher__give_up(watchdog->attacher);
	return NULL;
}

/* Waits while the calls run ahead of the budget, so that a busy target's trace has one view. */
static void measure_rate(const struct blocks *blocks)
{
	const volatile struct block_state *state = blocks->bpf.state;

	if (!blocks->bpf.config->has_budget || session__command_tgid(blocks->session))
		return;
	for (int look = 0; look < MAX_LOOKS && !state->over_budget_ns && !signals__received();
	     look++) {
		usleep(LOOK_NS / NSEC_PER_USEC);
		if (state->spent_until_ns < blocks__now_ns(blocks) + LOOK_NS / 2)
			return;
	}
}

static int on_attached(void *self)
{
	struct watchdog *watchdog = self;
	OWNED_FD int stop_fd = eventfd(0, EFD_CLOEXEC);
	sigset_t all, before;

	if (stop_fd < 0)
		return log_errno(-errno, "cannot watch the budget");

	int err = probe_links__keep(
		&watchdog->attacher->links, 0,
		bpf_raw_tracepoint_open("sys_exit", bpf_program__fd(watchdog->bpf.on_mapping)));

	if (err && err != -ECANCELED)
		return log_errno(err, "cannot follow mmap");
	watchdog->stop_fd = stop_fd;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = -pthread_create(&watchdog->thread, NULL, await_alarm, watchdog);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	watchdog->stop_fd = err ? -1 : TAKE_FD(stop_fd);
	if (err)
		return log_errno(err, "cannot watch the budget");
	measure_rate(watchdog->blocks);
	return 0;
}

static void free_watchdog(void *self)
{
	struct watchdog *watchdog = self;

	if (watchdog->stop_fd >= 0) {
		eventfd_write(watchdog->stop_fd, 1);
		pthread_join(watchdog->thread, NULL);
		close(watchdog->stop_fd);
	}
	free(watchdog);
}

static int probe_calls(struct blocks *blocks, struct heap_bpf bpf, struct probe_plan *plan)
{
	static const struct part part = { .attached = on_attached, .free = free_watchdog };
	struct attacher *attacher = attacher__new(blocks->session, bpf.attach, plan);

	if (!attacher)
		return -errno;
	name_allocators(plan->points);
	blocks->follower = follower__new(attacher, bpf.follow);
	blocks->on_mapping = bpf.on_mapping;
	heirs__watch(attacher, bpf.heirs);
	session__own(blocks->session, &part,
		     mem__copy(&(struct watchdog){ attacher, blocks, bpf, .stop_fd = -1 },
			       sizeof(struct watchdog)));
	return 0;
}

static void do_without_probes(struct blocks *blocks, struct heap_bpf bpf)
{
	struct bpf_program *programs[] = {
		bpf.attach.programs[ATTACH_PERF][0],
		bpf.attach.programs[ATTACH_UPROBES][0],
		bpf.on_mapping,
		bpf.follow.on_fork,
		bpf.follow.on_exec,
		bpf.follow.on_exit,
		bpf.follow.on_rename,
		bpf.follow.on_move,
		bpf.follow.on_switch,
		bpf.follow.on_list,
		bpf.heirs.programs[0],
		bpf.heirs.programs[1],
		bpf.heirs.programs[2],
	};

	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		bpf_program__set_autoload(programs[i], false);
	blocks->bpf.state->over_budget_ns = NEVER_PROBED;
}

static void follow_faults(struct session *session, struct heap_bpf bpf, bool is_needed)
{
	struct sampler_options faults = { .period = 1, .cpu = SAMPLER_ALL_CPUS };

	bpf_program__set_autoload(bpf.on_fault, is_needed);
	bpf_program__set_autoload(bpf.on_pages, is_needed);
	if (is_needed && !counter__parse("page-faults", &faults.counter))
		sampler__new(session, bpf.on_fault, &faults);
}

int heap_probes__new(struct blocks *blocks, struct heap_bpf bpf, const struct leak_options *options)
{
	struct probe_plan *plan = NULL;

	if (session__options(blocks->session)->check)
		support__print(stdout);

	int err = options->wants_resident ? -ENODATA : make_plan(blocks->session, options, &plan);

	if (err && err != -ENODATA)
		return err;
	if (err && plan && (options->object || options->prefix))
		return log_error(-ENOENT,
				 "%s has no function %smalloc; check --obj and --symbols-prefix",
				 plan->points->binaries.items[0]->path, options->prefix ?: "");
	if (err && plan)
		log_warn("%s has no symbol for malloc, so stacks show who grows the resident set",
			 plan->points->binaries.items[0]->path);
	follow_faults(blocks->session, bpf, err || !options->is_exact);
	if (!err)
		return probe_calls(blocks, bpf, plan);
	do_without_probes(blocks, bpf);
	return 0;
}

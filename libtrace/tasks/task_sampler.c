#include "libtrace/tasks/task_sampler.h"

#include <inttypes.h>
#include <sys/timerfd.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/guard/file_proxy.h"
#include "libtrace/sys/memory_budget.h"
#include "libtrace/tasks/task_report.h"

#define DEFAULT_HZ 99
/* Each may take one part in so many of a CPU. */
#define SAMPLING_SHARE 33
#define LISTING_SHARE 200
#define LISTING_PERIOD_NS (250 * NSEC_PER_MSEC)
#define COST_SMOOTHING 4
#define ROUGH_HZ 10
/* Any brief run may be this late on a busy host. */
#define USUAL_DELAY_NS (500 * NSEC_PER_MSEC)

struct task_sampler {
	struct session *session;
	const struct task_sampler_options *options;
	struct task_tally tally;
	struct task_processes *processes;
	int timer_fd;
	uint64_t start_ns, window_start_ns; /* monotonic */
	uint64_t next_listing_ns, next_sample_ns;
	uint64_t listing_cost_ns, sample_cost_ns;
	uint64_t samples; /* since the last report */
	uint64_t late_ns; /* in all, since then */
	bool was_slowed;  /* to under ROUGH_HZ */
};

static uint64_t own_cpu_ns(void)
{
	return clock__read_ns(CLOCK_PROCESS_CPUTIME_ID);
}

/* A command soon becomes the program that it runs, so listings begin close together. */
static int list(struct task_sampler *sampler)
{
	uint64_t began_ns = own_cpu_ns();
	int err = task_processes__list(sampler->processes);
	uint64_t cost_ns = own_cpu_ns() - began_ns, now_ns = clock__monotonic_ns();
	uint64_t age_ns = now_ns - sampler->start_ns;
	/* To meet a program is dear, but is done once. */
	uint64_t gap_ns =
		MAX(LISTING_PERIOD_NS, MIN(cost_ns, sampler->listing_cost_ns) * LISTING_SHARE);

	sampler->listing_cost_ns = cost_ns;
	sampler->next_listing_ns =
		now_ns +
		(session__command_tgid(sampler->session) ? MIN(gap_ns, age_ns / 4) : gap_ns);
	return err;
}

/* At random gaps, so as not to keep step with a periodic task. */
static void set_timer(struct task_sampler *sampler, uint64_t last_ns)
{
	uint64_t period_ns = NSEC_PER_SEC / (sampler->options->frequency_hz ?: DEFAULT_HZ);
	uint64_t affordable_ns = sampler->sample_cost_ns * SAMPLING_SHARE;

	if (!sampler->options->frequency_hz && affordable_ns > period_ns) {
		period_ns = affordable_ns;
		sampler->was_slowed |= period_ns > NSEC_PER_SEC / ROUGH_HZ;
	}

	uint64_t gap_ns = (uint64_t)((0.5 + drand48()) * (double)period_ns);
	struct itimerspec timer = { .it_value = clock__from_ns(last_ns + gap_ns) };

	sampler->next_sample_ns = last_ns + gap_ns;
	timerfd_settime(sampler->timer_fd, TFD_TIMER_ABSTIME, &timer, NULL);
}

static void count_delay(struct task_sampler *sampler, uint64_t now_ns)
{
	if (now_ns <= sampler->next_sample_ns)
		return;
	sampler->late_ns += now_ns - sampler->next_sample_ns;
	sampler->next_sample_ns = now_ns;
}

static int on_timer(void *context)
{
	struct task_sampler *sampler = context;

	/* The last sample is the report's. */
	if (session__is_ending(sampler->session))
		return 0;

	int err = clock__monotonic_ns() >= sampler->next_listing_ns ? list(sampler) : 0;
	uint64_t began_ns = own_cpu_ns(), now_ns = clock__monotonic_ns();

	if (err || session__is_ending(sampler->session))
		return err;

	bool is_typical = task_processes__sample(sampler->processes, now_ns);
	uint64_t cost_ns = own_cpu_ns() - began_ns, usual_ns = sampler->sample_cost_ns ?: cost_ns;

	if (is_typical)
		sampler->sample_cost_ns =
			(usual_ns * (COST_SMOOTHING - 1) + cost_ns) / COST_SMOOTHING;
	sampler->samples++;
	count_delay(sampler, now_ns);
	set_timer(sampler, now_ns);
	if (!allowance__review(&sampler->tally.allowance)) {
		session__end(sampler->session);
		log_warn("the trace ends early, because %s is running out of memory; run the tool "
			 "where there is more",
			 memory_budget__tightest());
	}
	return 0;
}

static int on_attached(void *context)
{
	struct task_sampler *sampler = context;

	if (session__options(sampler->session)->check)
		return 0;
	sampler->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	if (sampler->timer_fd < 0)
		return log_errno(-errno, "cannot create a timer");
	session__watch(sampler->session, sampler->timer_fd, on_timer, sampler);
	return task_processes__start(sampler->processes);
}

static int on_started(void *context)
{
	struct task_sampler *sampler = context;

	sampler->start_ns = sampler->window_start_ns = clock__monotonic_ns();
	srand48((long)sampler->start_ns);
	task_processes__begin(sampler->processes, sampler->start_ns);
	set_timer(sampler, sampler->start_ns);
	return 0;
}

static void tell_of_sampling(const struct task_sampler *sampler, uint64_t span_ns,
			     uint64_t total_ns)
{
	double hz = (double)sampler->samples * NSEC_PER_SEC / (double)MAX(span_ns, 1);

	if (sampler->tally.lost_ns)
		log_warn("%.3g%% of the total found no room and is shown as [lost]; narrow the "
			 "target, or run the tool where there is more memory",
			 100.0 * (double)sampler->tally.lost_ns / (double)total_ns);
	if (hz < ROUGH_HZ && sampler->late_ns > MAX(span_ns / 2, USUAL_DELAY_NS))
		log_warn(
			"tasks were sampled only %.2g times a second because the tool fell behind, "
			"so the times of brief or rare waits are rough; give it more CPU",
			hz);
	else if (sampler->was_slowed && hz < ROUGH_HZ)
		log_warn("tasks were sampled only %.2g times a second to keep the cost low, so the "
			 "times of brief or rare waits are rough; -F sets the rate",
			 hz);
	else if (total_ns && session__is_last_report(sampler->session))
		log_note("the times are estimates from %" PRIu64 " samples, %.3g a second",
			 sampler->samples, hz);
}

/* A sample at the window's end gives a task that waited throughout exactly the window's length. */
static int on_report(void *context)
{
	struct task_sampler *sampler = context;
	struct session_window window = session__window(sampler->session);
	uint64_t span_ns = window.end_ns - window.start_ns, total_ns = 0;

	sampler->window_start_ns += span_ns;
	count_delay(sampler, sampler->window_start_ns);
	task_processes__sample(sampler->processes, sampler->window_start_ns);
	sampler->samples++;

	int err = task_processes__list(sampler->processes);

	if (!err && session__is_last_report(sampler->session))
		err = task_processes__check_end(sampler->processes);
	err = err
		      ?: task_report__write(sampler->session, &sampler->tally,
					    sampler->options->style, &total_ns);
	if (err)
		return err;
	task_processes__warn(sampler->processes);
	tell_of_sampling(sampler, span_ns, total_ns);
	task_tally__reset(&sampler->tally);
	sampler->samples = sampler->late_ns = 0;
	sampler->was_slowed = false;
	return 0;
}

static void describe_progress(void *context, char *text, size_t size)
{
	const struct task_sampler *sampler = context;

	snprintf(text, size, "%zu distinct stacks", sampler->tally.records.count);
}

static void free_sampler(void *context)
{
	struct task_sampler *sampler = context;

	task_processes__free(sampler->processes);
	task_tally__done(&sampler->tally);
	owned__close(&sampler->timer_fd);
	free(sampler);
}

void task_sampler__new(struct session *session, struct iterator_bpf lister,
		       const struct task_sampler_options *options)
{
	static const struct part part = { .attached = on_attached,
					  .started = on_started,
					  .report = on_report,
					  .free = free_sampler,
					  .progress = describe_progress };
	struct task_sampler *sampler = MEM_NEW(struct task_sampler);

	file_proxy__start();
	*sampler = (struct task_sampler){ .session = session, .options = options, .timer_fd = -1 };
	task_tally__init(&sampler->tally);
	sampler->processes = task_processes__new(&session__options(session)->targets, lister,
						 &sampler->tally, options->tasks);
	session__own(session, &part, sampler);
}

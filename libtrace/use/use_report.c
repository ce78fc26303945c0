#include "libtrace/use/use_report.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/block/block.h"
#include "libtrace/kern/btf_file.h"
#include "libtrace/hist/hist_collector.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/sched/run_queue.h"
#include "libtrace/io/textfile.h"
#include "libtrace/block/blockdev.h"
#include "libtrace/sys/cgroup.h"
#include "libtrace/sys/host.h"
#include "libtrace/net/retransmits.h"
#include "libtrace/use/assess.h"
#include "libtrace/use/checklist_format.h"
#include "libtrace/use/unwanted.h"

/* Not a multiple of common timers' periods. */
#define LOOK_PERIOD_NS (47 * NSEC_PER_MSEC)
#define P99 990
/* The report gives any loss. Less than this moves no mean and no p99, so cron need not mail. */
#define LOUD_LOSS_SHARE 0.01
#define LOUD_LOSS_EVENTS 10

struct run {
	struct session *session;
	struct evidence evidence;
	int cgroup_fd, log_fd;
	const struct use_probes *probes; /* NULL if it is untraced */
	struct hist_collector *run_queue, *disks;
	struct retransmits *retransmits;
	uint64_t lost;
	bool probes_failed;
};

static void run__done(struct run *run)
{
	evidence__done(&run->evidence);
	owned__close(&run->cgroup_fd);
	owned__close(&run->log_fd);
	retransmits__free(run->retransmits);
}
#define OWNED_RUN __attribute__((cleanup(run__done)))

const char *use_report__obstacle(const struct session_options *options)
{
	if (!privileges__have(CAP_BPF) || !privileges__have(CAP_PERFMON))
		return "needs root";
	return options->btf_path || btf_file__kernel_has_own() ? NULL : "no kernel BTF";
}

static int on_attached(void *context)
{
	struct run *run = context;

	run->probes_failed = false;
	run->log_fd = kernel_log__open();
	if (run->log_fd < 0)
		run->evidence.log_err = run->log_fd;
	else
		kernel_log__read(run->log_fd, &run->evidence.log);
	run->evidence.old_errors = run->evidence.log.count;
	return 0;
}

static int on_started(void *context)
{
	struct run *run = context;

	sample__take(&run->evidence.before, &run->evidence);
	return 0;
}

static int on_stopped(void *context)
{
	struct run *run = context;

	sample__take(&run->evidence.after, &run->evidence);
	if (run->evidence.knows_unwanted_frames)
		unwanted__read(run->probes->unwanted, &run->evidence.unwanted_frames);
	if (run->cgroup_fd >= 0)
		run->evidence.members = cgroup__members(run->cgroup_fd);
	if (run->log_fd >= 0)
		kernel_log__read(run->log_fd, &run->evidence.log);
	return 0;
}

static int on_tick(void *evidence)
{
	evidence__count_waiting_threads(evidence);
	return 0;
}

static double p99_seconds(const struct hist *hist)
{
	return (double)hist__percentile_ns(hist, P99) / NSEC_PER_SEC;
}

static void warn_of_loss(double lost, double timed, const char *what)
{
	if (lost >= LOUD_LOSS_EVENTS && lost >= LOUD_LOSS_SHARE * (lost + timed))
		log_warn("%.0f of %.0f %s", lost, lost + timed, what);
}

static void collect_waits(struct evidence *evidence, const struct hist_interval *waits)
{
	static const struct hist_group none;
	const struct hist_group *all =
		waits->groups.count ? table__value(&waits->groups, 0) : &none;

	evidence->run_queue_seconds = (double)all->hist.sum_ns / NSEC_PER_SEC;
	evidence->run_queue_p99_seconds = p99_seconds(&all->hist);
	evidence->untimed_waits = (double)(waits->without_room + waits->unpaired);
	warn_of_loss(evidence->untimed_waits, (double)all->hist.count,
		     "waits for a CPU were not timed, so 'threads waiting' is too low");
}

static struct traced_disk traced_disk(const struct run *run, const struct hist_interval *requests,
				      const char *name)
{
	struct traced_disk disk = {};
	struct hist hist = {};

	TABLE_FOR_EACH(&requests->groups, i) {
		const struct hist_group *group = table__value(&requests->groups, i);

		if (blockdev__serves(group->name, name))
			hist__merge(&hist, &group->hist);
	}
	VEC_FOR_EACH(&run->evidence.after.files[PROC_DISKSTATS].rows, row) {
		if (blockdev__serves(row->name, name))
			disk.failures +=
				(double)block_layer__failures(run->probes->disks, row->name);
	}
	snprintf(disk.name, sizeof(disk.name), "%s", name);
	disk.requests = (double)hist.count;
	disk.seconds = (double)hist.sum_ns / NSEC_PER_SEC;
	disk.p99_seconds = hist.count ? p99_seconds(&hist) : NAN;
	hist__done(&hist);
	return disk;
}

static void collect_disks(struct run *run, const struct hist_interval *requests)
{
	struct evidence *evidence = &run->evidence;
	double timed = 0;

	VEC_FOR_EACH(&evidence->after.files[PROC_DISKSTATS].rows, row)
		VEC_PUSH(&evidence->disks, traced_disk(run, requests, row->name));
	TABLE_FOR_EACH(&requests->groups, i)
		timed += (double)((const struct hist_group *)table__value(&requests->groups, i))
				 ->hist.count;
	evidence->untimed_requests = (double)(requests->without_room + requests->unpaired);
	warn_of_loss(evidence->untimed_requests, timed,
		     "disk requests were not timed, so 'requests' is too low");
}

static int collect_traces(struct run *run)
{
	struct evidence *evidence = &run->evidence;
	OWNED_INTERVAL struct hist_interval waits = {};
	OWNED_INTERVAL struct hist_interval requests = {};
	int err = hist_collector__take(run->run_queue, &waits)
			  ?: hist_collector__take(run->disks, &requests)
			     ?: retransmits__read(run->retransmits, &evidence->retransmits);

	if (err)
		return err;
	collect_waits(evidence, &waits);
	collect_disks(run, &requests);
	if (evidence->retransmits.skipped)
		log_warn("'retransmits in any netns' lacks %" PRIu64 " that could not be recorded",
			 evidence->retransmits.skipped);
	run->lost = (uint64_t)(evidence->untimed_waits + evidence->untimed_requests) +
		    evidence->retransmits.skipped;
	return 0;
}

static int report(struct run *run)
{
	struct session_window window = session__window(run->session);
	struct output *output = session__output(run->session);
	OWNED_CHECKLIST struct checklist list = { host__name(), window.start_ns,
						  .end_ns = window.end_ns };
	OWNED_PROM struct prom prom = {};

	run->evidence.traced_seconds = (double)(window.end_ns - window.start_ns) / NSEC_PER_SEC;

	int err = run->evidence.untraced ? 0 : collect_traces(run);

	if (err)
		return err;
	assess__all(&run->evidence, &list);
	switch (output__format(output)) {
	case FORMAT_PROMETHEUS:
		checklist__add_metrics(&list, &prom);
		prom__add_coverage(&prom, "usecheck", NULL, window.end_ns - window.start_ns,
				   run->lost);
		return textfile__write(output, &prom, true);
	case FORMAT_JSON:
		checklist__print_json(&list, output__stream(output));
		return 0;
	default:
		checklist__print_text(&list, output__stream(output));
		return 0;
	}
}

static int open_cgroup(struct run *run, const char *name)
{
	int err = cgroup_family__find(&run->evidence.family, name);

	if (err == -EMEDIUMTYPE)
		return log_error(err, "%s is not a cgroup; /proc/PID/cgroup names a process's",
				 name);
	if (!err) {
		run->cgroup_fd = open(run->evidence.family.path, O_PATH | O_CLOEXEC);
		err = run->cgroup_fd < 0 ? -errno : 0;
	}
	return err ? log_errno(err, "cannot open the cgroup %s", name) : 0;
}

/* Before any other module joins the session, so that the samples lie near the window's edges. */
static int prepare(struct run *run, struct session *session, const char *cgroup)
{
	static const struct session_hooks hooks = { .started = on_started, .stopped = on_stopped };

	run->session = session;
	run->evidence.root = "";
	run->evidence.cgroup = cgroup;
	run->log_fd = -1;
	run->cgroup_fd = -1;

	int err = cgroup ? open_cgroup(run, cgroup) : 0;

	if (err)
		return err;
	session__hook(session, &hooks, run);
	if (output__format(session__output(session)) != FORMAT_PROMETHEUS)
		return 0;
	return textfile__check(session__output(session));
}

static int measure(struct run *run)
{
	static const struct session_hooks last_hooks = { .attached = on_attached };

	session__hook(run->session, &last_hooks, run);

	int err = session__every(run->session, LOOK_PERIOD_NS, on_tick, &run->evidence)
			  ?: session__start(run->session, NULL);

	while (!err && (err = session__wait(run->session)) > 0)
		err = report(run);
	return session__finish(run->session, err);
}

static int add_probes(struct run *run, const struct use_probes *probes)
{
	static const struct retransmit_options every_flow;
	__attribute__((cleanup(block_layer__done))) struct block_layer layer = {};
	int err = block_layer__read(&layer);

	if (err)
		return err;
	run_queue__configure(run->session, probes->run_queue, false);
	block_layer__configure(&layer, probes->disks,
			       (struct biolatency_config){ .by_disk = true,
							   .include_queued = true,
							   .include_earlier = true,
							   .count_failures = true });
	run->probes = probes;
	run->evidence.knows_unwanted_frames = unwanted__configure(probes->unwanted);
	run->run_queue = hist_collector__new(run->session, probes->waits, HIST_ONE_GROUP, 0);
	run->disks = hist_collector__new(run->session, probes->requests, HIST_FEW_GROUPS, 0);
	run->retransmits =
		retransmits__new(run->session, probes->retransmits, &every_flow, NULL, NULL);
	return run->retransmits ? 0 : -errno;
}

int use_report__run_traced(struct session *session, const char *cgroup,
			   const struct use_probes *probes)
{
	OWNED_RUN struct run run = { .probes_failed = true };
	int err = prepare(&run, session, cgroup);

	if (err)
		return err;
	err = add_probes(&run, probes) ?: measure(&run);
	return run.probes_failed && !session__options(session)->check ? USE_PROBES_FAILED : err;
}

int use_report__run_untraced(struct session *session, const char *cgroup, const char *reason)
{
	OWNED_RUN struct run run = { .evidence.untraced = reason };

	return prepare(&run, session, cgroup) ?: measure(&run);
}

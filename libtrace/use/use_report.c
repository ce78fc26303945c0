#include "libtrace/use/use_report.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/kern/block.h"
#include "libtrace/kern/btf_file.h"
#include "libtrace/kern/hist_collector.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/kern/run_queue.h"
#include "libtrace/report/textfile.h"
#include "libtrace/sys/cgroup.h"
#include "libtrace/sys/host.h"
#include "libtrace/tcp/retransmits.h"
#include "libtrace/use/assess.h"
#include "libtrace/use/checklist_format.h"

/* Not a multiple of common timers' periods. */
#define LOOK_PERIOD_NS (47 * NSEC_PER_MSEC)
#define P99 990

struct run {
	struct session *session;
	struct evidence evidence;
	int cgroup_fd, log_fd;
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
	hist_collector__free(run->run_queue);
	hist_collector__free(run->disks);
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

	sample__take(&run->evidence.before, run->evidence.root, run->cgroup_fd);
	return 0;
}

static int on_stopped(void *context)
{
	struct run *run = context;

	sample__take(&run->evidence.after, run->evidence.root, run->cgroup_fd);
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

static int collect_traces(struct run *run)
{
	struct evidence *evidence = &run->evidence;
	OWNED_INTERVAL struct hist_interval waits = {};
	OWNED_INTERVAL struct hist_interval requests = {};
	int err = hist_collector__take(run->run_queue, &waits)
			  ?: hist_collector__take(run->disks, &requests)
			     ?: retransmits__read(run->retransmits, &evidence->retransmits);

	if (waits.groups.count) {
		const struct hist_group *all = table__value(&waits.groups, 0);

		evidence->run_queue_seconds = (double)all->hist.sum_ns / NSEC_PER_SEC;
		evidence->run_queue_p99_seconds = p99_seconds(&all->hist);
	}
	TABLE_FOR_EACH(&requests.groups, i) {
		const struct hist_group *group = table__value(&requests.groups, i);
		struct disk_latency disk = { .p99_seconds = p99_seconds(&group->hist) };

		snprintf(disk.name, sizeof(disk.name), "%s", group->name);
		VEC_PUSH(&evidence->disks, disk);
	}
	run->lost = waits.without_room + waits.unpaired + requests.without_room +
		    requests.unpaired + evidence->retransmits.skipped;
	if (run->lost)
		log_warn("the traced figures lack %" PRIu64 " events that could not be recorded",
			 run->lost);
	return err;
}

static int report(struct run *run)
{
	struct session_window window = session__window(run->session);
	struct output *output = session__output(run->session);
	OWNED_CHECKLIST struct checklist list = { host__name(), window.start_ns,
						  .end_ns = window.end_ns };
	OWNED_PROM struct prom prom = {};
	int err = run->evidence.untraced ? 0 : collect_traces(run);

	if (err)
		return err;
	assess__all(&run->evidence, &list);
	switch (output__format(output)) {
	case FORMAT_PROMETHEUS:
		checklist__add_metrics(&list, &prom);
		prom__add_coverage(&prom, "usecheck", window.end_ns - window.start_ns, run->lost);
		return textfile__write(output, &prom, true);
	case FORMAT_JSON:
		checklist__print_json(&list, output__stream(output));
		return 0;
	default:
		checklist__print_text(&list, output__stream(output));
		return 0;
	}
}

/* Before any other module joins the session, so that the samples lie near the window's edges. */
static int prepare(struct run *run, struct session *session, const char *cgroup)
{
	static const struct session_hooks hooks = { .started = on_started, .stopped = on_stopped };

	run->session = session;
	run->evidence.root = "";
	run->evidence.cgroup = cgroup;
	run->log_fd = -1;
	run->cgroup_fd = cgroup ? cgroup__open(cgroup) : -1;
	if (cgroup && run->cgroup_fd == -EMEDIUMTYPE)
		return log_error(run->cgroup_fd, "%s is not in the cgroup v2 tree", cgroup);
	if (cgroup && run->cgroup_fd < 0)
		return log_errno(run->cgroup_fd, "cannot open the cgroup %s", cgroup);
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
	block_layer__configure(
		&layer, probes->disks,
		(struct biolatency_config){ .by_disk = true, .include_queued = true });
	run->run_queue = hist_collector__new(run->session, probes->run_queue, HIST_ONE_GROUP, 0);
	run->disks = hist_collector__new(run->session, probes->disks, HIST_FEW_GROUPS, 0);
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

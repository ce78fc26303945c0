#include "libtrace/use/survey.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/block/blockdev.h"
#include "libtrace/sys/cgroup.h"
#include "libtrace/sys/host.h"
#include "libtrace/target/target_name.h"
#include "libtrace/use/assess.h"

/* Not a multiple of common timers' periods. */
#define LOOK_PERIOD_NS (47 * NSEC_PER_MSEC)
/* Several of the periods in which the kernel hands out a limit on I/O. */
#define LIMIT_PERIOD_NS (500 * NSEC_PER_MSEC)
#define P99 990
/* The report gives any loss. Less than this moves no mean and no p99, so cron need not mail. */
#define LOUD_LOSS_SHARE 0.01
#define LOUD_LOSS_EVENTS 10

struct survey {
	struct session *session;
	struct survey_traces traces;
	struct evidence evidence;
	int cgroup_fd, log_fd;
	bool has_begun;
};

static int on_attached(void *context)
{
	struct survey *survey = context;

	survey->has_begun = true;
	survey->log_fd = kernel_log__open();
	if (survey->log_fd < 0)
		survey->evidence.log_err = survey->log_fd;
	else
		kernel_log__read(survey->log_fd, &survey->evidence.log);
	survey->evidence.old_errors = survey->evidence.log.count;
	return 0;
}

static void take_sample(struct evidence *evidence, struct sample *sample)
{
	sample__take(sample, evidence);
	evidence__follow_limits(evidence, clock__monotonic_ns());
	service_sample__take(&sample->services, &sample->processes, &evidence->strings);
}

static int on_started(void *context)
{
	struct survey *survey = context;

	take_sample(&survey->evidence, &survey->evidence.before);
	return 0;
}

static int on_stopped(void *context)
{
	struct survey *survey = context;

	take_sample(&survey->evidence, &survey->evidence.after);
	if (survey->evidence.knows_unwanted_frames)
		unwanted__read(survey->traces.unwanted, &survey->evidence.unwanted_frames);
	if (survey->cgroup_fd >= 0)
		survey->evidence.members = cgroup__members(survey->cgroup_fd);
	if (survey->log_fd >= 0)
		kernel_log__read(survey->log_fd, &survey->evidence.log);
	return 0;
}

static int on_tick(void *context)
{
	struct evidence *evidence = context;
	uint64_t now_ns = clock__monotonic_ns();

	evidence__count_waiting_threads(evidence);
	if (now_ns - evidence->disk_limits.last_ns >= LIMIT_PERIOD_NS)
		evidence__follow_limits(evidence, now_ns);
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

static void collect_waits(struct survey *survey, const struct hist_interval *waits)
{
	struct evidence *evidence = &survey->evidence;
	struct hist all = {};

	TABLE_FOR_EACH(&waits->groups, i) {
		const struct hist_id *id = table__key(&waits->groups, i);
		const struct hist_group *group = table__value(&waits->groups, i);
		const char *service = session__service(survey->session, id->service);

		hist__merge(&all, &group->hist);
		if (service)
			VEC_PUSH(&evidence->service_waits,
				 (struct service_waits){ pool__string(&evidence->strings, service),
							 (double)group->hist.sum_ns /
								 NSEC_PER_SEC });
	}
	evidence->run_queue_seconds = (double)all.sum_ns / NSEC_PER_SEC;
	evidence->run_queue_p99_seconds = p99_seconds(&all);
	evidence->untimed_waits = (double)(waits->without_room + waits->unpaired);
	warn_of_loss(evidence->untimed_waits, (double)all.count,
		     "waits for a CPU were not timed, so 'threads waiting' is too low");
	hist__done(&all);
}

static struct traced_disk traced_disk(const struct survey *survey,
				      const struct hist_interval *requests, const char *name)
{
	struct traced_disk disk = {};
	struct hist hist = {};

	TABLE_FOR_EACH(&requests->groups, i) {
		const struct hist_group *group = table__value(&requests->groups, i);

		if (blockdev__serves(group->name, name))
			hist__merge(&hist, &group->hist);
	}
	VEC_FOR_EACH(&survey->evidence.after.files[PROC_DISKSTATS].rows, row) {
		if (blockdev__serves(row->name, name))
			disk.failures += (double)block_layer__failures(survey->traces.block_layer,
								       row->name);
	}
	snprintf(disk.name, sizeof(disk.name), "%s", name);
	disk.requests = (double)hist.count;
	disk.seconds = (double)hist.sum_ns / NSEC_PER_SEC;
	disk.p99_seconds = hist.count ? p99_seconds(&hist) : NAN;
	hist__done(&hist);
	return disk;
}

static void collect_disks(struct survey *survey, const struct hist_interval *requests)
{
	struct evidence *evidence = &survey->evidence;
	double timed = 0;

	VEC_FOR_EACH(&evidence->after.files[PROC_DISKSTATS].rows, row)
		VEC_PUSH(&evidence->disks, traced_disk(survey, requests, row->name));
	TABLE_FOR_EACH(&requests->groups, i)
		timed += (double)((const struct hist_group *)table__value(&requests->groups, i))
				 ->hist.count;
	evidence->untimed_requests = (double)(requests->without_room + requests->unpaired);
	warn_of_loss(evidence->untimed_requests, timed,
		     "disk requests were not timed, so 'requests' is too low");
}

static int collect_traces(struct survey *survey, uint64_t *ret_lost)
{
	struct evidence *evidence = &survey->evidence;
	OWNED_INTERVAL struct hist_interval waits = {};
	OWNED_INTERVAL struct hist_interval requests = {};
	int err = hist_collector__take(survey->traces.waits, &waits)
			  ?: hist_collector__take(survey->traces.requests, &requests)
			     ?: retransmits__read(survey->traces.retransmits, &evidence->retransmits);

	if (err)
		return err;
	collect_waits(survey, &waits);
	collect_disks(survey, &requests);
	if (evidence->retransmits.skipped)
		log_warn("'retransmits in any netns' lacks %" PRIu64 " that could not be recorded",
			 evidence->retransmits.skipped);
	*ret_lost = (uint64_t)(evidence->untimed_waits + evidence->untimed_requests) +
		    evidence->retransmits.skipped;
	return 0;
}

static int report(void *context)
{
	struct survey *survey = context;
	struct session_window window = session__window(survey->session);
	OWNED_CHECKLIST struct checklist list = { host__name(), window.start_ns,
						  .end_ns = window.end_ns,
						  .labels = session__labels(survey->session, 0) };

	survey->evidence.traced_seconds = (double)(window.end_ns - window.start_ns) / NSEC_PER_SEC;

	int err = survey->evidence.untraced ? 0 : collect_traces(survey, &list.lost);

	if (err)
		return err;
	assess__all(&survey->evidence, &list);
	return outputs__write(session__outputs(survey->session), &list);
}

/* NULL if it is in no tree that tells services apart. The caller frees it. */
static char *directory_of(const struct known_cgroup *cgroup)
{
	uint64_t hierarchy = CGROUP_KEY_HIERARCHY(cgroup->key);
	const struct cgroup_tree *tree = hierarchy ? cgroup__service_tree() : cgroup__tree("");

	return tree && tree->hierarchy.id == hierarchy
		       ? mem__printf("%s%s", tree->directory, cgroup->path)
		       : NULL;
}

/* For --container, --pod or --unit. The caller frees the path. Reports its failure. */
static int find_named(const struct target_options *target, char **ret_path)
{
	__attribute__((cleanup(services__done))) struct services services = {};
	__attribute__((cleanup(target_name__done))) struct target_name name = {};
	size_t most_members = 0;

	services__scan(&services);

	int err = target_name__resolve(&name, target, &services);

	/* A restart can leave the last one's cgroup behind, empty. */
	for (size_t i = 0; !err && i < services.cgroups.count; i++) {
		const struct known_cgroup *top =
			target_name__match(&name, &services, table__value(&services.cgroups, i));
		OWNED_MEM char *path = top ? directory_of(top) : NULL;
		OWNED_FD int fd = path ? cgroup__open(path) : -1;

		if (fd < 0)
			continue;

		struct table members = cgroup__members(fd);

		if (!*ret_path || members.count > most_members) {
			free(*ret_path);
			*ret_path = TAKE_PTR(path);
			most_members = members.count;
		}
		table__done(&members);
	}
	return err || *ret_path ? err : log_error(-ENOENT, "%s has just ended", name.whole);
}

static int open_cgroup(struct survey *survey, const char *name)
{
	int err = cgroup_family__find(&survey->evidence.family, name);

	if (err == -EMEDIUMTYPE)
		return log_error(err, "%s is not a cgroup; /proc/PID/cgroup names a process's",
				 name);
	if (!err) {
		survey->cgroup_fd = open(survey->evidence.family.path, O_PATH | O_CLOEXEC);
		err = survey->cgroup_fd < 0 ? -errno : 0;
	}
	return err ? log_errno(err, "cannot open the cgroup %s", name) : 0;
}

static int open_target(struct survey *survey, const struct target_options *target)
{
	struct evidence *evidence = &survey->evidence;
	OWNED_MEM char *path = NULL;

	evidence->cgroup = target->cgroup ?: target->container ?: target->pod ?: target->unit;
	if (target->cgroup || !evidence->cgroup)
		return target->cgroup ? open_cgroup(survey, target->cgroup) : 0;
	evidence->cgroup_option = target->container ? "--container"
				  : target->pod	    ? "--pod"
						    : "--unit";
	return find_named(target, &path) ?: open_cgroup(survey, path);
}

static void release(void *context)
{
	struct survey *survey = context;

	evidence__done(&survey->evidence);
	owned__close(&survey->cgroup_fd);
	owned__close(&survey->log_fd);
	free(survey);
}

struct survey *survey__new(struct session *session, const struct survey_traces *traces,
			   const struct survey_options *options)
{
	static const struct part part = { .attached = on_attached,
					  .started = on_started,
					  .stopped = on_stopped,
					  .report = report,
					  .free = release };
	struct survey *survey = session__own(session, &part, MEM_NEW(struct survey));

	*survey = (struct survey){
		.session = session,
		.traces = *traces,
		.evidence = { .root = "",
			      .per_service = options->per_service,
			      .untraced = traces->obstacle },
		.cgroup_fd = -1,
		.log_fd = -1,
	};
	survey->evidence.knows_unwanted_frames =
		!traces->obstacle && unwanted__configure(traces->unwanted);

	int err = open_target(survey, &options->target);

	session__sample_every(session, LOOK_PERIOD_NS, on_tick, &survey->evidence);
	errno = -err;
	return err ? NULL : survey;
}

bool survey__has_begun(const struct survey *survey)
{
	return survey->has_begun;
}

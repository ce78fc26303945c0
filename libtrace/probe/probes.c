#include "libtrace/probe/probes.h"

#include <bpf/bpf.h>
#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/loss.h"
#include "libtrace/kern/object.h"
#include "libtrace/probe/plan/kinds_report.h"
#include "libtrace/probe/points/listing.h"

/* For --check alone, tracepoints that every kernel has let the tool load and attach its programs.
 */
static int choose_stand_ins(struct probe_options *options)
{
	if (options->list || options->where || options->until || options->columns.words.count)
		return cli__usage_error("PATTERN is missing; see --help");
	options->pattern = "t:sched:sched_process_fork";
	options->until = options->is_timed ? "t:sched:sched_process_exit" : NULL;
	options->is_regex = false;
	return 0;
}

int probes__new(struct probe_options *options, const struct session_options *session_options,
		struct probes **ret_probes)
{
	OWNED(probes) *probes = MEM_NEW(struct probes);
	int err = options->pattern ? 0 : choose_stand_ins(options);

	err = err ?: probe_plan__parse(&probes->plan, options);
	if (!err && options->list)
		return probe_points__find(probes->plan.points, &session_options->targets)
			       ?: probe_listing__print(probes->plan.points, stdout) ?: CLI_FINISHED;
	if (!err)
		*ret_probes = TAKE_PTR(probes);
	return err;
}

void probes__free(struct probes *probes)
{
	if (!probes)
		return;
	user_calls__free(probes->user_calls);
	follower__free(probes->follower);
	probe_links__done(&probes->links);
	probe_plan__done(&probes->plan);
	free(probes);
}

static int on_attached(void *context)
{
	struct probes *probes = context;
	const struct probe_plan *plan = &probes->plan;
	int err = probe_plan__store_sites(plan, probes->object, 0)
			  ?: probe_links__attach(&probes->links, plan, probes->object)
			  ?: follower__start(probes->follower);

	snprintf(probes->banner, sizeof(probes->banner),
		 "Tracing %zu functions for \"%.400s\"... Hit Ctrl-C to end.",
		 probes->links.attached, plan->options->pattern);
	return err;
}

static void warn_of_loss(const struct probes *probes, enum loss_kind kind, const char *why)
{
	uint64_t count = probes->reported_losses & 1U << kind
				 ? 0
				 : loss__read(loss__of(probes->object), kind);

	if (count)
		log_warn("%" PRIu64 " events were lost: %s", count, why);
}

static int on_stopped(void *context)
{
	struct probes *probes = context;
	uint64_t unreadable =
		OBJECT_GLOBAL(probes->object, struct probe_losses, "probe_losses")->unreadable;

	if (unreadable)
		log_warn("%" PRIu64
			 " events were left out: a value that --where or --sum needs was "
			 "paged out, or its address was bad",
			 unreadable);
	warn_of_loss(probes, LOSS_SKIPPED, "the kernel skips a probe that interrupts another");
	warn_of_loss(probes, LOSS_UNPAIRED, "their end was not seen");
	return follower__finish(probes->follower);
}

static void on_detach(void *context)
{
	probe_links__detach(&((struct probes *)context)->links);
}

/* Pairing's maps are large, and its hooks are on the scheduler. */
static void leave_out_unused_pairing(const struct probe_config *config,
				     const struct bpf_object *object)
{
	bool by_thread = config->pairing == PAIR_RETURN || config->pairing == PAIR_THREAD ||
			 config->on_cpu_only;

	object__enable_program(object, "calls_on_switch", config->on_cpu_only);
	object__enable_program(object, "calls_on_exit", config->pairing == PAIR_RETURN);
	if (config->pairing != PAIR_RETURN)
		object__resize_map(object, "outer_calls", 1);
	if (!by_thread)
		object__resize_map(object, "thread_hash", 1);
}

int probes__join(struct probes *probes, struct session *session, const struct bpf_object *object)
{
	static const struct session_hooks hooks = { .attached = on_attached,
						    .stopped = on_stopped,
						    .detach = on_detach };
	struct probe_plan *plan = &probes->plan;

	if (session__options(session)->check)
		kinds_report__print(stdout);

	int err = probe_plan__make(plan, &session__options(session)->targets)
			  ?: probe_links__choose_programs(plan, object);

	if (err)
		return err;
	probes->session = session;
	probes->object = object;
	*OBJECT_GLOBAL(object, struct probe_config, "probe_config") = plan->config;
	object__resize_map(object, "probe_sites", plan->site_room);
	if (plan->config.shares_events)
		object__resize_map(object, "probe_places", 2 * plan->site_room);
	probes->follower = follower__new(session, plan, &probes->links, object);
	probes->heirs = (struct heirs){ session, &probes->links, plan, object };
	heirs__watch(&probes->heirs);
	leave_out_unused_pairing(&plan->config, object);
	probes->user_calls =
		user_calls__new(session, plan, &probes->links, probes->follower, object);
	session__hook(session, &hooks, probes);
	return 0;
}

int probes__finish(const struct probes *probes, int result)
{
	const struct output *output = session__output(probes->session);

	if (result >= 0 && output__is_stdout(output) && output__format(output) == FORMAT_TEXT)
		puts("Detaching...");
	return result;
}

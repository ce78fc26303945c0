#include "libtrace/hist/histograms.h"

#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/sys/host.h"
#include "libtrace/target/descendants.h"

struct histograms {
	struct session *session;
	struct hist_collector *collector;
	struct hist_tool tool;
	struct hist_options options;
	uint64_t events;
	bool had_pending;
};

static void label(const struct histograms *histograms, const struct hist_id *id, const char *name,
		  struct pool *strings, struct snapshot *snapshot)
{
	const struct hist_tool *tool = &histograms->tool;
	const char *service = session__service_label(histograms->session, id->service);

	if (service)
		labels__add(&snapshot->group, strings, "service", service);
	if (tool->scale != HIST_ONE_GROUP)
		tool->label(id->group, name, strings, snapshot, tool->context);
	if (service && snapshot->title) {
		OWNED_MEM char *title = mem__printf("service = %s%s%s", service,
						    *snapshot->title ? ", " : "", snapshot->title);

		snapshot->title = pool__string(strings, title);
	}
}

/* Moves the histograms out of the interval. */
static void make_snapshots(const struct histograms *histograms, struct hist_interval *interval,
			   struct pool *strings, struct snapshot_list *list)
{
	struct session_window window = session__window(histograms->session);
	const struct hist_tool *tool = &histograms->tool;
	struct snapshot blank = {
		.tool = tool->name,
		.variant = tool->variant,
		.watched = tool->watched,
		.fixed = session__options(histograms->session)->labels.fixed,
		.host = host__name(),
		.start_ns = window.start_ns,
		.end_ns = window.end_ns,
		.unit = histograms->options.unit,
		.requests.exist = tool->has_requests,
		.blame.exists = tool->has_blame,
	};
	uint64_t lost = interval->without_room + interval->unpaired;

	TABLE_FOR_EACH(&interval->groups, i) {
		const struct hist_id *id = table__key(&interval->groups, i);
		struct hist_group *group = table__value(&interval->groups, i);
		struct snapshot snapshot = blank;

		snapshot.hist = group->hist;
		group->hist = (struct hist){};
		blame__merge(&snapshot.blame, &group->blame);
		label(histograms, id, group->name, strings, &snapshot);
		VEC_PUSH(&list->all, snapshot);
	}
	/* A line with no group stands for an idle interval, and carries the loss. */
	if (!list->all.count || (lost && histograms->options.style.is_grouped))
		VEC_PUSH(&list->all, blank);
	list->all.items[list->all.count - 1].lost = lost;
	VEC_SORT(&list->all, snapshot__compare);
}

static int report(void *self)
{
	struct histograms *histograms = self;
	struct outputs *outputs = session__outputs(histograms->session);
	bool is_last = session__is_last_report(histograms->session);
	OWNED_INTERVAL struct hist_interval interval = {};
	OWNED_SNAPSHOTS struct snapshot_list list = {};
	struct pool strings = {};
	int err = hist_collector__take(histograms->collector, &interval);

	if (!err && histograms->tool.prepare)
		err = histograms->tool.prepare(&interval, histograms->tool.context);
	if (err)
		return err;
	if (session__options(histograms->session)->labels.per_service)
		hist_interval__merge_services(&interval, histograms->session);
	make_snapshots(histograms, &interval, &strings, &list);
	VEC_FOR_EACH(&list.all, snapshot) {
		histograms->events += snapshot->hist.count;
		histograms->had_pending |= snapshot->requests.pending > 0;
	}
	hist_collector__warn_of_loss(histograms->collector, &interval);
	outputs__write(outputs, &(struct hist_report){ &histograms->options.style, list.all.items,
						       list.all.count, is_last });
	pool__done(&strings);
	err = outputs__flush(outputs);
	if (err || !is_last)
		return err;
	if (histograms->events || histograms->had_pending)
		log_note("measured %" PRIu64 " events", histograms->events);
	else
		descendants__explain_nothing(&session__options(histograms->session)->targets,
					     "no events were seen");
	return 0;
}

void histograms__new(struct session *session, struct hist_bpf bpf, const struct hist_tool *tool,
		     const struct hist_options *options)
{
	static const struct part part = { .report = report, .free = free };
	struct histograms *histograms = MEM_NEW(struct histograms);
	enum hist_scale scale = tool->scale;

	if (session__options(session)->labels.per_service)
		scale = scale == HIST_ONE_GROUP ? HIST_FEW_GROUPS : HIST_MANY_GROUPS;
	*histograms = (struct histograms){
		.session = session,
		.collector =
			hist_collector__new(session, bpf, scale, (uint32_t)options->shared_rows),
		.tool = *tool,
		.options = *options,
	};
	histograms->options.style.timestamp = session__options(session)->schedule.timestamp;
	histograms->options.style.is_grouped = scale != HIST_ONE_GROUP;
	session__own(session, &part, histograms);
}

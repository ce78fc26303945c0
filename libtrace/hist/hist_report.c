#include "libtrace/hist/hist_report.h"

#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/sys/host.h"
#include "libtrace/sys/memory_budget.h"

struct run {
	struct session *session;
	const struct hist_tool *tool;
	const struct hist_options *options;
	struct hist_collector *collector;
	struct hist_output *writer;
	uint64_t events;
};

void snapshot__add_label(struct snapshot *snapshot, struct pool *strings, const char *name,
			 const char *value)
{
	snapshot->group.labels[snapshot->group.count++] =
		(struct label){ .name = name, .value = pool__string(strings, value) };
}

void snapshot__add_number(struct snapshot *snapshot, struct pool *strings, const char *name,
			  uint64_t value)
{
	char digits[24];

	snprintf(digits, sizeof(digits), "%" PRIu64, value);
	snapshot__add_label(snapshot, strings, name, digits);
	snapshot->group.labels[snapshot->group.count - 1].is_number = true;
}

/* Moves the histograms out of the interval. */
static void make_snapshots(const struct run *run, struct hist_interval *interval,
			   struct pool *strings, struct snapshot_list *list)
{
	struct session_window window = session__window(run->session);
	const struct hist_tool *tool = run->tool;
	struct snapshot blank = {
		.tool = tool->name,
		.variant = tool->variant,
		.watched = tool->watched,
		.host = host__name(),
		.start_ns = window.start_ns,
		.end_ns = window.end_ns,
		.unit = run->options->unit,
	};
	uint64_t lost = interval->without_room + interval->unpaired;

	TABLE_FOR_EACH(&interval->groups, i) {
		const uint64_t *id = table__key(&interval->groups, i);
		struct hist_group *group = table__value(&interval->groups, i);
		struct snapshot snapshot = blank;

		snapshot.hist = group->hist;
		group->hist = (struct hist){};
		if (tool->scale != HIST_ONE_GROUP)
			tool->label(*id, group->name, strings, &snapshot, tool->context);
		VEC_PUSH(&list->all, snapshot);
	}
	/* A line with no group stands for an idle interval, and carries the loss. */
	if (!list->all.count || (lost && tool->scale != HIST_ONE_GROUP))
		VEC_PUSH(&list->all, blank);
	list->all.items[list->all.count - 1].lost = lost;
	VEC_SORT(&list->all, snapshot__compare);
}

static void warn_of_loss(const struct run *run, const struct hist_interval *interval)
{
	if (interval->without_room && hist_collector__is_short_of_memory(run->collector))
		log_warn(
			"lost %" PRIu64
			" events for lack of room; %s could spare no more memory, so run the tool where there is more, or narrow the target",
			interval->without_room, memory_budget__tightest());
	else if (interval->without_room)
		log_warn("lost %" PRIu64
			 " events for lack of room; raise --hash-storage-size from %" PRIu32,
			 interval->without_room, hist_collector__shared_rows(run->collector));
	if (interval->unpaired)
		log_warn("lost %" PRIu64 " events whose start or end could not be recorded",
			 interval->unpaired);
}

static int report(struct run *run)
{
	OWNED_INTERVAL struct hist_interval interval = {};
	OWNED_SNAPSHOTS struct snapshot_list list = {};
	struct pool strings = {};
	int err = hist_collector__take(run->collector, &interval);

	if (err)
		return err;
	make_snapshots(run, &interval, &strings, &list);
	VEC_FOR_EACH(&list.all, snapshot)
		run->events += snapshot->hist.count;
	warn_of_loss(run, &interval);
	err = hist_output__write(run->writer, list.all.items, list.all.count,
				 session__is_last_report(run->session));
	pool__done(&strings);
	return err;
}

int hist_report__run(struct session *session, const struct bpf_object *object,
		     const struct hist_tool *tool, const struct hist_options *options)
{
	OWNED(hist_output) *writer = NULL;
	OWNED(hist_collector) *collector =
		hist_collector__new(session, object, tool->scale, (uint32_t)options->shared_rows);
	struct hist_style style = options->style;

	style.timestamp = session__options(session)->schedule.timestamp;
	style.is_grouped = tool->scale != HIST_ONE_GROUP;

	int err = hist_output__open(session__output(session), &style, &writer)
			  ?: session__start(session, tool->banner);
	struct run run = { session, tool, options, collector, .writer = writer };

	while (!err && (err = session__wait(session)) > 0)
		err = report(&run);
	if (!err && run.events)
		log_note("measured %" PRIu64 " events", run.events);
	else if (!err)
		log_note("no events were seen");
	return session__finish(session, err);
}

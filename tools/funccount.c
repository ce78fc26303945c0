/* funccount: how often functions, tracepoints and USDT probes are hit. */
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/hist/hist_collector.h"
#include "libtrace/io/json.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/kern/maps.h"
#include "libtrace/probe/probes.h"
#include "libtrace/sys/host.h"
#include "libtrace/target/descendants.h"

#include "funccount.skel.h"

#define FEW_FUNCTIONS 32

static int write_text(struct output *output, const void *data);
static int write_json(struct output *output, const void *data);

static const struct writer writers[] = {
	{ FORMAT_TEXT, .write = write_text },
	{ FORMAT_JSON, .write = write_json },
	{},
};

static struct {
	struct session_options session;
	struct probe_options probes;
} opt = { .session.output.writers = writers };

struct row {
	const char *name;
	uint64_t count;
	const char *service; /* NULL without --per-service */
};

struct report {
	struct session_window window;
	VEC(struct row) rows;
	struct pool services;
};

struct counts {
	struct session *session;
	const struct probe_plan *plan;
	const struct bpf_map *map;
	struct hist_collector *by_service; /* in the map's place; or NULL */
	bool has_hits;
	uint64_t reported[]; /* by function */
};

static const struct cli_option options[] = {
	ARG_PROBE(&opt.probes, &opt.session),
	OPTS_PROBE(&opt.probes),
	OPT_PROBE_CPU(&opt.probes),
	CLI_HEADING("Output"),
	OPT_INTERVAL(&opt.session.schedule),
	OPT_DURATION('d', &opt.session.schedule),
	OPT_TIMESTAMP(&opt.session.schedule),
	OPT_JSON(&opt.session.output),
	OPTS_OUTPUT(&opt.session.output),
	OPTS_LABELS(&opt.session.labels),
	OPTS_TARGET(&opt.session.targets, 't', 0),
	OPTS_SESSION(&opt.session),
	OPT_NO_SOURCE('D'),
	{},
};

static int write_text(struct output *output, const void *data)
{
	const struct report *report = data;
	FILE *out = output__stream(output);

	timestamp__begin_report(report->window.end_ns, opt.session.schedule.timestamp, out);
	fprintf(out, "%-36s %8s%s\n", "FUNC", "COUNT",
		opt.session.labels.per_service ? " SERVICE" : "");
	VEC_FOR_EACH(&report->rows, row) {
		OWNED_MEM char *name = mem__strdup(row->name);

		text__make_printable(name);
		fprintf(out, "%-36s %8" PRIu64 "%s%s\n", name, row->count, row->service ? " " : "",
			row->service ?: "");
	}
	return 0;
}

static int write_json(struct output *output, const void *data)
{
	const struct report *report = data;
	struct json json = JSON_TO(output__stream(output));

	json__begin_line(&json, "funccount", host__name());
	json__span(&json, report->window.start_ns, report->window.end_ns);
	labels__write_json(&opt.session.labels.fixed, &json);
	json__begin_array(&json, "counts");
	VEC_FOR_EACH(&report->rows, row) {
		json__begin_object(&json, NULL);
		json__string(&json, "probe", row->name);
		json__u64(&json, "count", row->count);
		if (row->service)
			json__string(&json, "service", row->service);
		json__end_object(&json);
	}
	json__end_array(&json);
	json__end_line(&json);
	return 0;
}

static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	return COMPARE(a->count, b->count) ?: strcmp(a->name, b->name) ?: strcmp(a->service ?: "", b->service ?: "");
}

/* The kernel's counters only grow, so nothing is lost between two reports. */
static void take_counters(struct counts *counts, struct report *report)
{
	for (size_t i = 0; i < counts->plan->functions.count; i++) {
		uint64_t hits = maps__sum_counter(counts->map, i);

		if (hits > counts->reported[i])
			VEC_PUSH(&report->rows,
				 (struct row){ .name = counts->plan->functions.items[i],
					       .count = hits - counts->reported[i] });
		counts->reported[i] = hits;
	}
}

static int take_by_service(struct counts *counts, struct report *report)
{
	OWNED_INTERVAL struct hist_interval interval = {};
	int err = hist_collector__take(counts->by_service, &interval);

	hist_interval__merge_services(&interval, counts->session);
	TABLE_FOR_EACH(&interval.groups, i) {
		const struct hist_id *id = table__key(&interval.groups, i);
		const struct hist_group *group = table__value(&interval.groups, i);
		const char *service = session__service_label(counts->session, id->service);

		VEC_PUSH(&report->rows,
			 (struct row){ counts->plan->functions.items[id->group], group->hist.count,
				       pool__string(&report->services, service) });
	}
	if (interval.without_room) {
		VEC_PUSH(&report->rows, (struct row){ "[lost]", interval.without_room, "[lost]" });
		log_warn("%" PRIu64
			 " hits found no room, and are under [lost]; name fewer probes, or use -i",
			 interval.without_room);
	}
	return err;
}

static int on_report(void *self)
{
	struct counts *counts = self;
	struct outputs *outputs = session__outputs(counts->session);
	struct report report = { .window = session__window(counts->session) };
	int err = 0;

	if (counts->by_service)
		err = take_by_service(counts, &report);
	else
		take_counters(counts, &report);
	VEC_SORT(&report.rows, compare_rows);
	counts->has_hits |= report.rows.count > 0;
	err = err ?: outputs__write(outputs, &report) ?: outputs__flush(outputs);
	VEC_DONE(&report.rows);
	pool__done(&report.services);
	if (!err && !counts->has_hits && session__is_last_report(counts->session))
		descendants__explain_nothing(&session__options(counts->session)->targets,
					     "no events were seen");
	return err;
}

static int run(void)
{
	static const struct part part = { .report = on_report, .free = free };
	OWNED(probe_plan) *plan = NULL;
	int err = probe_plan__new(&opt.probes, &opt.session.targets, &plan)
			  ?: probe_plan__check_services(plan, opt.session.labels.per_service);

	if (err)
		return err;

	OWNED(session) *session = session__new(&opt.session);
	struct funccount_bpf *skel = session ? SESSION_OPEN(session, funccount_bpf) : NULL;
	struct probes *probes = skel ? probes__new(session, PROBES_BPF(skel), plan) : NULL;

	if (!probes)
		return -errno;

	struct counts *counts =
		mem__alloc(1, sizeof(*counts) + plan->function_room * sizeof(*counts->reported));

	*counts =
		(struct counts){ .session = session, .plan = plan, .map = skel->maps.probe_counts };
	if (opt.session.labels.per_service)
		counts->by_service = hist_collector__new(
			session, HIST_BPF(skel),
			plan->function_room > FEW_FUNCTIONS ? HIST_MANY_GROUPS : HIST_FEW_GROUPS,
			0);
	bpf_map__set_max_entries(skel->maps.probe_counts, plan->function_room);
	session__own(session, &part, counts);
	return probes__run(probes);
}

const struct cli funccount_tool = {
	.question = "How often is any function, tracepoint or USDT probe hit?",
	.summary = "Count the hits of functions, tracepoints and USDT probes.",
	.examples = "funccount -d 5 'vfs_*'                 kernel functions, for five seconds\n"
		    "funccount -i 1 't:sched:*'             tracepoints, every second\n"
		    "funccount -p 185 'c:pthread_*'         one process's calls into libc\n"
		    "funccount --where 'retval < 0' vfs_read   only the calls that fail\n"
		    "funccount --list 'u:python3:*'         what can be probed\n",
	.options = options,
	.run = run,
};

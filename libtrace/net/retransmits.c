#include "libtrace/net/retransmits.h"

#include <bpf/bpf.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/table.h"
#include "libtrace/kern/features.h"

#define TICK_NS (50 * NSEC_PER_MSEC)
#define MAX_WAITING_EVENTS 16384
#define DEFAULT_FLOWS 16384
#define REST_PER_WEEDING 50

struct retransmits {
	struct session *session;
	struct retransmits_bpf bpf;
	bool only_targets;
	struct socket_owners owners;
	struct failed_sends *failed_sends;
	struct events *events;			/* NULL while counting */
	VEC(struct retransmit_event *) waiting; /* the first of them for its owner */
	struct retransmit_totals handled;
	struct table answers; /* by socket, for the flows that are counted */
	uint64_t weeded_sweep_ns, rest_until_ns;
};

static bool is_wanted(const struct retransmits *retransmits, const struct socket_owner *owner)
{
	return !retransmits->only_targets || owner->is_target;
}

static int handle(struct retransmits *retransmits, const struct retransmit_event *event)
{
	if (!is_wanted(retransmits, &event->owner))
		return 0;
	retransmits->handled.events++;
	retransmits->handled.segments[event->kind] += event->segments;
	retransmits->handled.failed += event->failed;
	return events__print(retransmits->events, event);
}

static int release_waiting(struct retransmits *retransmits, bool urgent)
{
	int err = socket_owners__sweep(&retransmits->owners, urgent);
	struct retransmit_event **events = retransmits->waiting.items;
	size_t done = 0;

	for (; !err && done < retransmits->waiting.count; done++) {
		struct retransmit_event *event = events[done];

		if (!socket_owners__settle(&retransmits->owners, &event->socket, event->time_ns,
					   &event->owner))
			break;
		err = handle(retransmits, event);
		free(event);
	}
	retransmits->waiting.count -= done;
	if (done)
		memmove(events, events + done, retransmits->waiting.count * sizeof(void *));
	return err;
}

static int on_event(void *context, const void *record, size_t size)
{
	struct retransmits *retransmits = context;
	const struct retransmit_event *event = record;

	if (event->owner.is_settled && !retransmits->waiting.count)
		return handle(retransmits, event);
	VEC_PUSH(&retransmits->waiting, mem__copy(record, size));
	if (retransmits->waiting.count > 1 && retransmits->waiting.count < MAX_WAITING_EVENTS)
		return 0;
	return release_waiting(retransmits, retransmits->waiting.count > 1);
}

static void settle_flow(const struct retransmits *retransmits, const struct socket_id *socket,
			struct socket_owner *owner)
{
	const struct socket_owner *kept = table__find(&retransmits->answers, socket);

	if (kept && !owner->is_settled)
		*owner = *kept;
	socket_owners__settle(&retransmits->owners, socket, 0, owner);
}

/*
 * A flow is counted until its owner is known. So in a long run bystanders' flows would fill the
 * map, and newer answers would push out those for the flows that we want.
 */
static void weed_flows(struct retransmits *retransmits)
{
	uint64_t swept_ns = retransmits->bpf.owners.sweeps->swept_ns;
	uint64_t now_ns = clock__monotonic_ns(), cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID);
	int fd = bpf_map__fd(retransmits->bpf.flows);
	OWNED_VEC VEC(struct retransmit_flow_key) weeds = {};
	struct retransmit_flow_key key;
	struct retransmit_flow_value value;

	if (swept_ns == retransmits->weeded_sweep_ns || now_ns < retransmits->rest_until_ns)
		return;
	for (void *previous = NULL; !bpf_map_get_next_key(fd, previous, &key); previous = &key) {
		if (table__find(&retransmits->answers, &key.socket) ||
		    bpf_map_lookup_elem(fd, &key, &value) || !value.last_ns ||
		    value.last_ns >= swept_ns)
			continue;
		settle_flow(retransmits, &key.socket, &value.owner);
		if (is_wanted(retransmits, &value.owner))
			*(struct socket_owner *)table__insert(&retransmits->answers, &key.socket,
							      NULL) = value.owner;
		else
			VEC_PUSH(&weeds, key);
	}
	VEC_FOR_EACH(&weeds, weed)
		bpf_map_delete_elem(fd, weed);
	cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	retransmits->weeded_sweep_ns = swept_ns;
	retransmits->rest_until_ns = now_ns + cpu_ns * REST_PER_WEEDING;
}

static int on_tick(void *context)
{
	struct retransmits *retransmits = context;
	int err = release_waiting(retransmits, false);

	if (!retransmits->events)
		weed_flows(retransmits);
	return err;
}

static int catch_up(void *self)
{
	struct retransmits *retransmits = self;
	int err = retransmits->events ? events__drain(retransmits->events) : 0;

	return err ?: release_waiting(retransmits, true);
}

static void on_free(void *self)
{
	struct retransmits *retransmits = self;

	VEC_FOR_EACH(&retransmits->waiting, event)
		free(*event);
	VEC_DONE(&retransmits->waiting);
	table__done(&retransmits->answers);
	free(retransmits);
}

static void enable_new_data_probes(const struct retransmits_bpf *bpf, bool wanted)
{
	bool possible =
		wanted && features__has_kprobes() && features__has_function("tcp_send_loss_probe");

	if (wanted && !possible)
		log_warn("this kernel has no kprobe for loss probes that carry new data; "
			 "only those that resend a segment are shown");
	bpf_program__set_autoload(bpf->on_probe, possible);
	bpf_program__set_autoload(bpf->on_probe_return, possible);
}

struct retransmits *retransmits__new(struct session *session, struct retransmits_bpf bpf,
				     const struct retransmit_options *options)
{
	static const struct part part = { .stopped = catch_up, .free = on_free };
	OWNED_MEM char *netns_path = flow_options__netns_path(&options->flows);

	if (flow_options__resolve(&options->flows, &bpf.config->flows))
		return NULL;
	bpf.config->only_targets = targets__are_named(&session__options(session)->targets);
	bpf.config->count = !options->columns;
	bpf.config->by_port = options->by_port;
	bpf.config->stacks = options->stacks;
	enable_new_data_probes(&bpf, options->new_data_probes);

	struct retransmits *retransmits = MEM_NEW(struct retransmits);

	*retransmits = (struct retransmits){
		.session = session,
		.bpf = bpf,
		.only_targets = bpf.config->only_targets,
		.owners.bpf = bpf.owners,
		.answers = TABLE_OF(struct socket_id, struct socket_owner),
		.failed_sends = failed_sends__new(session, bpf.failed_sends, netns_path),
	};
	if (options->columns) {
		retransmits->events = events__new(
			session, bpf.events,
			&(struct events_plan){
				.columns = options->columns,
				.service_offset = offsetof(struct retransmit_event, owner.service),
				.banner = options->banner,
				.handler = on_event,
				.context = retransmits,
				.leaves_loss = true });
	} else {
		bpf_map__set_max_entries(bpf.events.ring, getpagesize());
		bpf_map__set_max_entries(bpf.flows, options->max_flows ?: DEFAULT_FLOWS);
		bpf_map__set_max_entries(bpf.owners.answers,
					 MAX(options->max_flows, DEFAULT_FLOWS));
	}
	session__every(session, TICK_NS, on_tick, retransmits);
	return session__own(session, &part, retransmits);
}

/* The kernel counts by socket, and a flow can have two: its listener's, and then its own. */
struct owned_flow {
	struct flow flow;
	uint64_t tgid;
	const char *service;
};

static void merge_flow(struct table *indexes, struct retransmit_summary *summary,
		       const struct flow *flow, const struct retransmit_flow_value *value,
		       const char *name)
{
	const char *service = name ? pool__string(&summary->services, name) : NULL;
	bool added;
	size_t *index = table__insert(
		indexes, &(struct owned_flow){ *flow, value->owner.tgid, service }, &added);

	retransmit_totals__add(&summary->recorded, &value->totals);
	if (added) {
		*index = summary->flows.count;
		VEC_PUSH(&summary->flows, (struct flow_retransmits){ *flow, *value, service });
		return;
	}

	struct retransmit_flow_value *seen = &summary->flows.items[*index].seen;

	retransmit_totals__add(&seen->totals, &value->totals);
	if (value->last_ns > seen->last_ns) {
		seen->last_ns = value->last_ns;
		seen->state = value->state;
	}
}

static int compare_flows(const void *left, const void *right)
{
	const struct flow_retransmits *a = left, *b = right;

	return COMPARE(flow__ip_version(&a->flow), flow__ip_version(&b->flow))
		       ?: COMPARE(retransmit_totals__segments(&a->seen.totals),
				  retransmit_totals__segments(&b->seen.totals))
		       ?: memcmp(&a->flow, &b->flow, sizeof(a->flow));
}

static void read_flows(const struct retransmits *retransmits, struct retransmit_summary *summary)
{
	int fd = bpf_map__fd(retransmits->bpf.flows);
	struct table indexes = TABLE_OF(struct owned_flow, size_t);
	struct retransmit_flow_key key;
	struct retransmit_flow_value value;

	for (void *previous = NULL; !bpf_map_get_next_key(fd, previous, &key); previous = &key) {
		if (bpf_map_lookup_elem(fd, &key, &value))
			continue;
		settle_flow(retransmits, &key.socket, &value.owner);
		if (!is_wanted(retransmits, &value.owner))
			continue;
		if (retransmits->bpf.config->by_port)
			value.owner.tgid = 0;
		merge_flow(&indexes, summary, &key.flow, &value,
			   session__service_label(retransmits->session, value.owner.service));
	}
	table__done(&indexes);
	VEC_SORT(&summary->flows, compare_flows);
}

int retransmits__read(struct retransmits *retransmits, struct retransmit_summary *ret_summary)
{
	const struct retransmits_bpf *bpf = &retransmits->bpf;
	int err = catch_up(retransmits);

	*ret_summary = (struct retransmit_summary){
		.recorded = retransmits->handled,
		.lost = *bpf->lost,
		.skipped = loss__read(bpf->loss, LOSS_EVENTS) +
			   loss__skipped_runs(bpf->on_retransmit) +
			   loss__skipped_runs(bpf->on_synack) +
			   loss__skipped_runs(bpf->failed_sends.on_exit),
		.unseen = failed_sends__missed(retransmits->failed_sends),
	};
	ret_summary->skipped += ret_summary->unseen;
	if (!err)
		read_flows(retransmits, ret_summary);
	return err;
}

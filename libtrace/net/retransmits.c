#include "libtrace/net/retransmits.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/table.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/loss.h"
#include "libtrace/kern/object.h"
#include "libtrace/session/ring.h"
#include "libtrace/net/failed_sends.h"
#include "libtrace/net/socket_owners.h"

#define TICK_NS (50 * NSEC_PER_MSEC)
#define MAX_WAITING_EVENTS 16384

struct retransmits {
	struct session *session;
	const struct bpf_object *object;
	bool only_targets;
	struct socket_owners *owners;
	struct failed_sends failed_sends;
	struct ring *ring;
	retransmit_handler *handler;
	void *context;
	VEC(struct retransmit_event *) waiting; /* the first of them for its owner */
	struct retransmit_totals handled;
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
	return retransmits->handler(retransmits->context, event);
}

static int release_waiting(struct retransmits *retransmits, bool urgent)
{
	int err = socket_owners__sweep(retransmits->owners, urgent);
	struct retransmit_event **events = retransmits->waiting.items;
	size_t done = 0;

	for (; !err && done < retransmits->waiting.count; done++) {
		struct retransmit_event *event = events[done];

		if (!socket_owners__settle(retransmits->owners, &event->socket, event->time_ns,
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

static int on_tick(void *context)
{
	return release_waiting(context, false);
}

static int on_loaded(void *context)
{
	struct retransmits *retransmits = context;

	retransmits->owners = socket_owners__new(retransmits->object);
	if (retransmits->handler) {
		retransmits->ring =
			ring__new(retransmits->session,
				  object__map_fd(retransmits->object, "retransmit_ring"), on_event,
				  retransmits);
		if (!retransmits->ring)
			return -errno;
	}
	return session__every(retransmits->session, TICK_NS, on_tick, retransmits);
}

static int on_stopped(void *context)
{
	struct retransmits *retransmits = context;
	int err = retransmits->ring ? ring__drain(retransmits->ring) : 0;

	return err ?: release_waiting(retransmits, true);
}

static void enable_new_data_probes(const struct bpf_object *object, bool wanted)
{
	bool possible =
		wanted && features__has_kprobes() && features__has_function("tcp_send_loss_probe");

	if (wanted && !possible)
		log_warn("this kernel has no kprobe for loss probes that carry new data; "
			 "only those that resend a segment are shown");
	object__enable_program(object, "on_loss_probe", possible);
	object__enable_program(object, "on_loss_probe_return", possible);
}

struct retransmits *retransmits__new(struct session *session, const struct bpf_object *object,
				     const struct retransmit_options *options,
				     retransmit_handler *handler, void *context)
{
	static const struct session_hooks hooks = { .loaded = on_loaded, .stopped = on_stopped };
	struct retransmit_config *config =
		OBJECT_GLOBAL(object, struct retransmit_config, "retransmit_config");

	if (flow_options__resolve(&options->flows, &config->flows))
		return NULL;
	config->only_targets = targets__are_named(&session__options(session)->targets);
	config->count = !handler;
	config->stacks = options->stacks;
	config->has_error_argument = features__tracepoint_arguments("tcp_retransmit_skb") > 2;
	if (!handler) {
		object__resize_map(object, "retransmit_ring", getpagesize());
		object__resize_map(object, "retransmit_flows",
				   options->max_flows ?: RETRANSMIT_DEFAULT_FLOWS);
		object__resize_map(object, "owner_answers",
				   MAX(options->max_flows, RETRANSMIT_DEFAULT_FLOWS));
	}
	enable_new_data_probes(object, options->new_data_probes);

	struct retransmits *retransmits = MEM_NEW(struct retransmits);

	*retransmits = (struct retransmits){ .session = session,
					     .object = object,
					     .only_targets = config->only_targets,
					     .handler = handler,
					     .context = context };
	failed_sends__join(&retransmits->failed_sends, session, object,
			   !config->has_error_argument);
	session__hook(session, &hooks, retransmits);
	return retransmits;
}

void retransmits__free(struct retransmits *retransmits)
{
	if (!retransmits)
		return;
	VEC_FOR_EACH(&retransmits->waiting, event)
		free(*event);
	VEC_DONE(&retransmits->waiting);
	failed_sends__detach(&retransmits->failed_sends);
	ring__free(retransmits->ring);
	socket_owners__free(retransmits->owners);
	free(retransmits);
}

/* The kernel counts by socket, and a flow can have two: its listener's, and then its own. */
struct owned_flow {
	struct flow flow;
	uint32_t tgid;
};

static void merge_flow(struct table *indexes, struct retransmit_summary *summary,
		       const struct flow *flow, const struct retransmit_flow_value *value)
{
	bool added;
	size_t *index =
		table__insert(indexes, &(struct owned_flow){ *flow, value->owner.tgid }, &added);

	retransmit_totals__add(&summary->recorded, &value->totals);
	if (added) {
		*index = summary->flows.count;
		VEC_PUSH(&summary->flows, (struct flow_retransmits){ *flow, *value });
		return;
	}

	struct retransmit_flow_value *seen = &summary->flows.items[*index].seen;

	retransmit_totals__add(&seen->totals, &value->totals);
	if (value->last_ns > seen->last_ns) {
		seen->last_ns = value->last_ns;
		seen->state = value->state;
	}
}

static void read_flows(const struct retransmits *retransmits, struct retransmit_summary *summary)
{
	int fd = object__map_fd(retransmits->object, "retransmit_flows");
	struct table indexes = TABLE_OF(struct owned_flow, size_t);
	struct retransmit_flow_key key;
	struct retransmit_flow_value value;

	for (void *previous = NULL; !bpf_map_get_next_key(fd, previous, &key); previous = &key) {
		if (bpf_map_lookup_elem(fd, &key, &value))
			continue;
		socket_owners__settle(retransmits->owners, &key.socket, 0, &value.owner);
		if (is_wanted(retransmits, &value.owner))
			merge_flow(&indexes, summary, &key.flow, &value);
	}
	table__done(&indexes);
}

int retransmits__read(struct retransmits *retransmits, struct retransmit_summary *ret_summary)
{
	static const char *const programs[] = { "on_retransmit", "on_synack", "on_failed_send" };
	const struct bpf_object *object = retransmits->object;
	int err = release_waiting(retransmits, true);

	*ret_summary = (struct retransmit_summary){
		.recorded = retransmits->handled,
		.lost = *OBJECT_GLOBAL(object, struct retransmit_totals, "retransmits_lost"),
		.skipped = loss__read(loss__of(object), LOSS_EVENTS),
	};
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		ret_summary->skipped +=
			loss__skipped_runs(bpf_object__find_program_by_name(object, programs[i]));
	if (!err)
		read_flows(retransmits, ret_summary);
	return err;
}

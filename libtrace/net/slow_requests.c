#include "libtrace/net/slow_requests.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/io/quantity.h"
#include "libtrace/net/unlisted_requests.h"

struct slow_requests {
	struct requests *requests;
	struct events *events;
	struct loss_bpf loss;
	uint64_t slower_ns;
	bool is_server;
};

static void write_request(const struct cell *cell, struct json *json)
{
	const struct slow_row *row = cell->row;
	union reqlat_group group = row->event.group;
	struct pool strings = {};
	struct labels labels = {};

	request_group__label(group, row->requests, &strings, &labels);
	labels__write_json(&labels, json);
	pool__done(&strings);
	if (row->is_served && row->event.flow.remote_port)
		json__string(json, "peer", row->peer);
	if (row->event.peer_tgid)
		json__u64(json, "peer_pid", row->event.peer_tgid);
	if (row->event.status)
		json__u64(json, "status", row->event.status);
	if (group.series == SERIES_UNJUDGED)
		json__null(json, "error");
	else
		json__bool(json, "error", group.series != SERIES_SUCCEEDED);
	json__bool(json, "aborted", group.series == SERIES_ABORTED);
}

const struct cell_type cell__request = { .write = write_request };

static void name_ends(struct slow_row *row)
{
	struct slow_request *event = &row->event;
	struct request_endpoint endpoint = requests__endpoint(row->requests, event->group.endpoint);

	request_endpoint__name(&endpoint, row->port);
	if (!row->is_served)
		request_endpoint__name(&endpoint, row->peer);
	else if (event->flow.remote_port)
		endpoint__format(&event->flow.remote, event->flow.remote_port, ':', row->peer);
	else
		snprintf(row->peer, sizeof(row->peer), event->peer_tgid ? "pid:%u" : "-",
			 event->peer_tgid);
	/* A request can end in another task, and then only the process's name is at hand. */
	if (!*event->head.comm)
		memcpy(event->head.comm, endpoint.comm, sizeof(endpoint.comm));
	event->head.tgid = event->head.tgid ?: endpoint.tgid;
}

static int on_event(void *self, const void *record, size_t size)
{
	static const char *const results[] = { [SERIES_SUCCEEDED] = "ok",
					       [SERIES_FAILED] = "error",
					       [SERIES_UNJUDGED] = "unknown",
					       [SERIES_ABORTED] = "aborted" };
	const struct slow_requests *slow = self;
	struct slow_row row = { .event = *(const struct slow_request *)record,
				.requests = slow->requests,
				.is_served = slow->is_server };
	union reqlat_group group = row.event.group;

	name_ends(&row);
	snprintf(row.protocol, sizeof(row.protocol), "%s", request_group__protocol(group));
	snprintf(row.result, sizeof(row.result), row.event.status ? "%s:%u" : "%s",
		 results[group.series % ARRAY_SIZE(results)], row.event.status);
	snprintf(row.request, sizeof(row.request), "%s%s%s", request_group__verb(group) ?: "-",
		 group.path ? " " : "",
		 group.path ? requests__path(row.requests, group.path).text : "");
	return events__print(slow->events, &row);
}

struct unlisted {
	uint64_t open, oldest_ns;
	struct unlisted_requests others;
};

static void count_unlisted(const struct open_request *open, void *context)
{
	struct unlisted *unlisted = context;

	if (!unlisted_requests__take(&unlisted->others, open) &&
	    open->age_ns >= unlisted->others.slower_ns) {
		unlisted->open++;
		unlisted->oldest_ns = MAX(unlisted->oldest_ns, open->age_ns);
	}
}

/* A hung server ends no request, and must not look idle. */
static int tell_of_unlisted(void *self)
{
	const struct slow_requests *slow = self;
	struct unlisted unlisted = { .others.slower_ns = slow->slower_ns };
	int err = requests__visit_open(slow->requests, count_unlisted, &unlisted);

	if (unlisted.open)
		log_warn("not listed: %" PRIu64 " slow requests are still open, the oldest for %s",
			 unlisted.open, quantity__duration((double)unlisted.oldest_ns).text);
	free(unlisted_requests__warn(&unlisted.others, slow->loss));
	return err;
}

void slow_requests__new(struct session *session, struct requests_bpf requests,
			struct events_bpf events, const struct request_options *options,
			const struct column *columns, uint64_t slower_ns)
{
	static const struct part part = { .stopped = tell_of_unlisted, .free = free };
	/* Before the tracker, so that it stops after that has ended what it can. */
	struct slow_requests *slow = session__own(session, &part, MEM_NEW(struct slow_requests));

	slow->is_server = !options->as_client;
	slow->loss = events.loss;
	slow->slower_ns = slower_ns;
	slow->requests = requests__new(session, requests, options);
	slow->events = events__new(session, events,
				   &(struct events_plan){ .columns = columns,
							  .remedy = "raise --slower",
							  .handler = on_event,
							  .context = slow });
}

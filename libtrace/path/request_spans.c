#include "libtrace/path/request_spans.h"

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/net/request_lines.h"
#include "libtrace/net/unlisted_requests.h"
#include "libtrace/sys/timens.h"

#define TICK_NS (250 * NSEC_PER_MSEC)
/* A look at the open requests rests this many times as long as it took. */
#define REST_FACTOR 200
/* A request that ends sooner is shown only then, when its cause is known. */
#define MIN_OPEN_NS NSEC_PER_SEC
#define MAX_PREVIEWS_PER_LOOK 3

struct request_spans {
	struct session *session;
	struct request_spans_bpf bpf;
	struct requests *requests;
	struct spans *spans;
	uint64_t slower_ns;
	uint64_t next_look_ns;
	uint64_t shown_until_ns; /* open requests that began earlier have had their chance */
};

struct look {
	uint64_t now_ns, began_from_ns, began_until_ns;
	VEC(struct trigger) open;
	struct unlisted_requests unlisted;
};

static void describe(void *context, struct span *span, struct pool *strings)
{
	const struct request_spans *self = context;
	union reqlat_group group = span->trigger.group;
	struct request_endpoint endpoint = requests__endpoint(self->requests, group.endpoint);
	char name[ENDPOINT_NAME_SIZE];
	OWNED_MEM char *title =
		mem__printf("%s %s%s", request_group__verb(group) ?: request_group__protocol(group),
			    endpoint.port ? ":" : "", request_endpoint__name(&endpoint, name));

	span->title = pool__string(strings, title);
	span->trigger.tgid = span->trigger.tgid ?: endpoint.tgid;
	request_group__label(group, self->requests, strings, &span->what);
}

static void note_open(const struct open_request *open, void *context)
{
	struct look *look = context;
	struct request request = open->request;

	if (unlisted_requests__take(&look->unlisted, open) ||
	    request.began_ns <= look->began_from_ns || request.began_ns > look->began_until_ns)
		return;
	if (open->kind == CONNECTION_UNREAD || open->kind == CONNECTION_EARLIER) {
		bool is_unread = open->kind == CONNECTION_UNREAD;

		request.protocol = is_unread ? REQLAT_UNREAD : REQLAT_EARLIER;
		request.queued_ns = is_unread ? look->now_ns - request.began_ns : 0;
	}
	VEC_PUSH(&look->open,
		 (struct trigger){ .began_ns = request.began_ns,
				   .end_ns = look->now_ns,
				   .service = open->service,
				   .socket = open->socket,
				   .group = reqlat_group__of(open->endpoint, &request, true),
				   .read_ns = request.began_ns + request.queued_ns,
				   .tgid = open->tgid,
				   .tid = open->tid,
				   .is_open = true });
}

static int oldest_first(const void *a, const void *b)
{
	return COMPARE(((const struct trigger *)a)->began_ns,
		       ((const struct trigger *)b)->began_ns);
}

static int find_open(struct request_spans *self, struct look *look, uint64_t age_ns)
{
	look->began_until_ns = look->now_ns - MIN(age_ns, look->now_ns);

	int err = requests__visit_open(self->requests, note_open, look);

	VEC_SORT(&look->open, oldest_first);
	return err;
}

static int on_tick(void *context)
{
	struct request_spans *self = context;
	struct look look = { .now_ns = timens__kernel_now_ns(),
			     .began_from_ns = self->shown_until_ns };

	if (look.now_ns < self->next_look_ns)
		return 0;

	uint64_t cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID);
	int err = find_open(self, &look, MAX(self->slower_ns, MIN_OPEN_NS));

	cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	self->next_look_ns = look.now_ns + cpu_ns * REST_FACTOR;
	self->shown_until_ns = look.began_until_ns;
	for (size_t i = 0; !err && i < MIN(look.open.count, MAX_PREVIEWS_PER_LOOK); i++)
		err = spans__preview(self->spans, &look.open.items[i]);
	VEC_DONE(&look.open);
	return err;
}

static int finish(void *context, struct spans *spans)
{
	struct request_spans *self = context;
	struct look look = { .now_ns = self->bpf.recording->end_ns,
			     .unlisted.slower_ns = self->slower_ns };
	int err = find_open(self, &look, self->slower_ns);

	VEC_FOR_EACH(&look.open, trigger)
		err = err ?: spans__offer(spans, trigger);
	VEC_DONE(&look.open);
	spans__set_unlisted(spans, unlisted_requests__warn(&look.unlisted, self->bpf.loss));
	return err;
}

static int on_started(void *context)
{
	struct request_spans *self = context;

	session__every(self->session, TICK_NS, on_tick, self);
	return 0;
}

void request_spans__new(struct session *session, struct request_spans_bpf bpf,
			struct recorder *recorder, const struct recorder_options *options,
			const struct request_options *request_options)
{
	static const struct part part = { .started = on_started, .free = free };
	struct request_spans *self = session__own(session, &part, MEM_NEW(struct request_spans));

	*self = (struct request_spans){ session, bpf, .slower_ns = options->slower_ns };
	self->spans = spans__new(
		session, recorder, options,
		(struct span_source){ "requests", bpf.triggers, describe, finish, self });
	self->requests = requests__new(session, bpf.requests, request_options);
}

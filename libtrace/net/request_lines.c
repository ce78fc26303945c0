#include "libtrace/net/request_lines.h"

#include <string.h>
#include <sys/stat.h>

#include "bpf/abi/net/protocols/verbs.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"

struct line_key {
	const struct label *labels;
	const char *service;
};

struct line {
	struct labels labels;
	const char *comm;
	uint64_t service;
	struct hist hist;
	struct request_figures figures;
};

typedef VEC(struct open_request) open_list;

struct request_lines {
	struct session *session;
	struct requests *requests;
	bool as_client, per_op;
	uint32_t own_netns;	/* 0 if other namespaces are not kept apart */
	struct table protocols; /* from an endpoint's id to what it was last heard to speak */
	bool told_of_hidden;

	/* Of the interval at hand. */
	struct table lines;
	struct pool strings;
};

const char *request_group__protocol(union reqlat_group group)
{
	switch (group.protocol) {
	case PROTOCOL_UNKNOWN:
		return "turns";
	case PROTOCOL_TLS:
		return "tls-turns";
	case REQLAT_UNREAD:
		return "unread";
	case REQLAT_CONNECT:
		return "connect";
	case REQLAT_STREAM:
		return "stream";
	case REQLAT_HIDDEN:
		return "hidden";
	case REQLAT_EARLIER:
		return "earlier";
	default:
		return protocol__name(group.protocol);
	}
}

const char *request_group__verb(union reqlat_group group)
{
	return group.has_verb ? verb__name(group.verb) : NULL;
}

void request_group__label(union reqlat_group group, const struct requests *requests,
			  struct pool *strings, struct labels *labels)
{
	struct request_endpoint endpoint = requests__endpoint(requests, group.endpoint);
	char name[ENDPOINT_NAME_SIZE];

	request_endpoint__name(&endpoint, name);
	if (!endpoint.port)
		labels__add(labels, strings, "socket", name);
	else if (strchr(name, ':'))
		labels__add(labels, strings, "peer", name);
	if (endpoint.port)
		labels__add_number(labels, strings, "port", endpoint.port);
	labels__add(labels, strings, "protocol", request_group__protocol(group));
	if (group.has_verb)
		labels__add(labels, strings, "op", request_group__verb(group));
	if (group.path)
		labels__add(labels, strings, "path", requests__path(requests, group.path).text);
}

static bool is_parsed(unsigned int protocol)
{
	return protocol != PROTOCOL_UNKNOWN && protocol != PROTOCOL_TLS && protocol < REQLAT_UNREAD;
}

static void learn_protocol(struct request_lines *lines, union reqlat_group group)
{
	uint32_t endpoint = group.endpoint;

	if (group.protocol >= REQLAT_UNREAD)
		return;

	uint8_t *protocol = table__insert(&lines->protocols, &endpoint, NULL);

	if (is_parsed(group.protocol) || *protocol == PROTOCOL_UNKNOWN)
		*protocol = group.protocol;
}

static struct line *find_line(struct request_lines *lines, union reqlat_group group,
			      uint64_t service)
{
	uint32_t id = group.endpoint;
	struct request_endpoint endpoint = requests__endpoint(lines->requests, id);
	const uint8_t *protocol = table__find(&lines->protocols, &id);
	struct labels labels = {};

	/* What nobody has read goes with what the port is known to speak. */
	if (group.protocol == REQLAT_UNREAD && protocol)
		group.protocol = *protocol;
	request_group__label(group, lines->requests, &lines->strings, &labels);
	if (lines->own_netns && endpoint.netns && endpoint.netns != lines->own_netns)
		labels__add_number(&labels, &lines->strings, "netns", endpoint.netns);

	struct line_key key = {
		labels.items,
		pool__string(&lines->strings, session__service_label(lines->session, service) ?: "")
	};
	struct line *line = table__insert(&lines->lines, &key, NULL);

	line->labels = labels;
	line->service = service;
	line->figures.exist = true;
	line->figures.hides_errors |=
		!is_parsed(group.protocol) && group.protocol != REQLAT_UNREAD &&
		group.protocol != REQLAT_CONNECT && group.protocol != REQLAT_EARLIER;
	if (*endpoint.comm && !lines->as_client)
		line->comm = pool__string(&lines->strings, endpoint.comm);
	if (group.protocol == REQLAT_HIDDEN && !lines->told_of_hidden) {
		log_warn(
			"requests that are served through io_uring are not counted: system calls do not show them; Linux 6.5 does");
		lines->told_of_hidden = true;
	}
	return line;
}

static void add_series(struct line *line, enum reqlat_series series, const struct hist *hist)
{
	struct request_figures *figures = &line->figures;

	if (series == SERIES_QUEUED) {
		figures->queued_sum_ns += hist->sum_ns;
		figures->queued_max_ns = MAX(figures->queued_max_ns, hist->max_ns);
	} else if (series == SERIES_UNTIMED) {
		figures->untimed += hist->count;
	} else {
		hist__merge(&line->hist, hist);
		figures->hides_errors |= series == SERIES_UNJUDGED;
		figures->unjudged += series == SERIES_UNJUDGED ? hist->count : 0;
		figures->errors +=
			series == SERIES_FAILED || series == SERIES_ABORTED ? hist->count : 0;
		figures->aborted += series == SERIES_ABORTED ? hist->count : 0;
	}
}

static void add_open(const struct open_request *open, struct request_lines *lines)
{
	union reqlat_group group = reqlat_group__of(open->endpoint, &open->request, lines->per_op);
	bool is_untimed = open->kind == CONNECTION_STREAM || open->kind == CONNECTION_HIDDEN;

	if (is_untimed)
		group.protocol = open->kind == CONNECTION_STREAM ? REQLAT_STREAM : REQLAT_HIDDEN;
	else if (open->kind == CONNECTION_CONNECTING)
		group.protocol = REQLAT_CONNECT;
	else if (open->kind == CONNECTION_EARLIER || open->kind == CONNECTION_DOUBTFUL)
		group.protocol = REQLAT_EARLIER;
	else if (!open->has_protocol)
		group.protocol = REQLAT_UNREAD;

	struct request_figures *figures = &find_line(lines, group, open->service)->figures;

	if (is_untimed) {
		figures->untimed++;
	} else if (open->kind == CONNECTION_DOUBTFUL) {
		figures->maybe_pending++;
		figures->oldest_maybe_pending_ns =
			MAX(figures->oldest_maybe_pending_ns, open->age_ns);
	} else {
		figures->pending++;
		figures->oldest_pending_ns = MAX(figures->oldest_pending_ns, open->age_ns);
	}
}

static void learn_from_open(const struct open_request *open, struct request_lines *lines)
{
	if (open->kind == CONNECTION_QUIET || open->kind == CONNECTION_IN_TURN)
		learn_protocol(lines, reqlat_group__of(open->endpoint, &open->request, false));
}

static void keep_open(const struct open_request *open, void *list)
{
	VEC_PUSH((open_list *)list, *open);
}

/* Leaves a group for each line, whose id is the line's index. */
static int prepare(struct hist_interval *interval, void *context)
{
	struct request_lines *lines = context;
	OWNED_VEC open_list opens = {};
	int err = requests__visit_open(lines->requests, keep_open, &opens);

	if (err)
		return err;
	table__done(&lines->lines);
	pool__done(&lines->strings);
	TABLE_FOR_EACH(&interval->groups, i) {
		const struct hist_id *id = table__key(&interval->groups, i);

		learn_protocol(lines, (union reqlat_group){ id->group });
	}
	VEC_FOR_EACH(&opens, open)
		learn_from_open(open, lines);
	TABLE_FOR_EACH(&interval->groups, i) {
		const struct hist_id *id = table__key(&interval->groups, i);
		const struct hist_group *group = table__value(&interval->groups, i);
		union reqlat_group parts = { id->group };

		add_series(find_line(lines, parts, id->service), parts.series, &group->hist);
	}
	VEC_FOR_EACH(&opens, open)
		add_open(open, lines);
	hist_interval__done(interval);
	TABLE_FOR_EACH(&lines->lines, i) {
		const struct line *line = table__value(&lines->lines, i);
		struct hist_group *group = table__insert(
			&interval->groups, &(struct hist_id){ i, line->service }, NULL);

		group->hist = line->hist;
	}
	return 0;
}

static void label(uint64_t id, const char *name, struct pool *strings, struct snapshot *snapshot,
		  void *context)
{
	const struct request_lines *lines = context;
	const struct line *line = table__value(&lines->lines, id);

	LABELS_FOR_EACH(&line->labels, each)
	labels__append(&snapshot->group, strings, *each);
	snapshot->comm = line->comm;
	snapshot->requests = line->figures;
}

static void release(void *self)
{
	struct request_lines *lines = self;

	table__done(&lines->protocols);
	table__done(&lines->lines);
	pool__done(&lines->strings);
	free(lines);
}

/* A namespace's number changes at each restart, so it is a label only where nothing else tells. */
static uint32_t netns_to_tell_apart(const struct session_options *options)
{
	struct stat own;

	if (targets__are_named(&options->targets) || options->labels.per_service ||
	    stat("/proc/self/ns/net", &own))
		return 0;
	return (uint32_t)own.st_ino;
}

void request_lines__new(struct session *session, struct hist_bpf bpf, struct requests *requests,
			const struct request_options *options, bool per_op,
			const struct hist_options *hist_options)
{
	static const struct part part = { .free = release };
	struct request_lines *lines = MEM_NEW(struct request_lines);
	struct hist_tool tool = { .name = "reqlat",
				  .variant = options->as_client ? "client" : NULL,
				  .scale = HIST_FEW_GROUPS,
				  .label = label,
				  .prepare = prepare,
				  .has_requests = true,
				  .context = lines };

	*lines = (struct request_lines){
		.session = session,
		.requests = requests,
		.as_client = options->as_client,
		.per_op = per_op,
		.own_netns = netns_to_tell_apart(session__options(session)),
		.protocols = TABLE_OF(uint32_t, uint8_t),
		.lines = TABLE_OF(struct line_key, struct line),
	};
	session__own(session, &part, lines);
	histograms__new(session, bpf, &tool, hist_options);
}

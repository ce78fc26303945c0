#include "libtrace/net/requests.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"
#include "libtrace/sys/timens.h"

#define CONNECTIONS_ON_DEMAND 65536
#define CONNECTIONS_PREALLOCATED 12288
#define BATCH_SIZE 128
#define TICK_NS (500 * NSEC_PER_MSEC)
/* Each chore rests this many times as long as it took. */
#define REST_FACTOR 200

struct requests {
	struct session *session;
	struct requests_bpf bpf;
	uint64_t next_sweep_ns, next_look_ns;
};

/* One pass over the connections. */
struct pass {
	struct requests *requests;
	bool is_last;
	open_request_visitor *visit; /* may be NULL */
	void *context;
};

typedef int entry_handler(const struct pass *pass, const void *key, void *value);

static int for_each_entry(const struct bpf_map *map, entry_handler *handle, const struct pass *pass)
{
	size_t key_size = bpf_map__key_size(map), value_size = bpf_map__value_size(map);
	OWNED_MEM char *keys = mem__resize(NULL, BATCH_SIZE, key_size);
	OWNED_MEM char *values = mem__resize(NULL, BATCH_SIZE, value_size);
	uint32_t position = 0;

	for (bool more = true; more;) {
		uint32_t count = BATCH_SIZE;
		int err = bpf_map_lookup_batch(bpf_map__fd(map), &position, &position, keys, values,
					       &count, NULL);

		more = !err;
		err = err == -ENOENT ? 0 : err;
		for (size_t i = 0; !err && i < count; i++)
			err = handle(pass, keys + i * key_size, values + i * value_size);
		if (err)
			return log_errno(err, "cannot read the open requests");
	}
	return 0;
}

static void offer(const struct pass *pass, uint64_t socket, const struct connection *connection,
		  enum connection_look kind, struct request request)
{
	uint64_t now_ns = timens__kernel_now_ns();

	if (pass->visit)
		pass->visit(
			&(struct open_request){ .endpoint = connection->endpoint,
						.service = connection->service,
						.age_ns = now_ns - MIN(request.began_ns, now_ns),
						.kind = kind,
						.has_protocol = connection->is_claimed,
						.request = request,
						.socket = socket,
						.tgid = connection->tgid,
						.tid = connection->tid },
			pass->context);
}

/* The hooks end a TCP connection, so an idle one needs no look. */
static bool needs_look(const struct connection *connection)
{
	return connection->is_unix || connection->closed_ns || connection->open > 0 ||
	       !connection->is_claimed || connection->is_stream || connection->unasked ||
	       connection->overlaps || connection->arrivals_in != connection->arrivals_out ||
	       (connection->is_turn && connection->turn_began_ns);
}

static int look_at_connection(const struct pass *pass, const void *key, void *value)
{
	const struct requests_bpf *bpf = &pass->requests->bpf;
	struct connection *connection = value;
	uint64_t arguments[] = { *(const uint64_t *)key, pass->is_last };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = arguments, .ctx_size_in = sizeof(arguments));

	if (!needs_look(connection))
		return 0;

	int err = bpf_prog_test_run_opts(bpf_program__fd(bpf->look), &run);

	if (err || run.retval == CONNECTION_GONE)
		return err;
	if (connection->first.began_ns)
		offer(pass, arguments[0], connection, CONNECTION_QUIET, connection->first);
	/* What waits behind an open request may be the rest of it. */
	if (run.retval != CONNECTION_QUIET && connection->open <= 0)
		offer(pass, arguments[0], connection, run.retval,
		      (struct request){ .began_ns = *bpf->looked_since_ns,
					.queued_ns = connection->turn_queued_ns,
					.protocol = connection->protocol });
	return 0;
}

static int look_at_overflow(const struct pass *pass, const void *entry, void *request)
{
	const struct requests_bpf *bpf = &pass->requests->bpf;
	const struct request_key *key = entry;
	struct connection connection;

	/* One that its connection has left behind is already counted as lost. */
	if (bpf_map_lookup_elem(bpf_map__fd(bpf->connections), &key->socket, &connection) ||
	    connection.generation != key->generation)
		bpf_map_delete_elem(bpf_map__fd(bpf->overflow), key);
	else
		offer(pass, key->socket, &connection, CONNECTION_QUIET,
		      *(const struct request *)request);
	return 0;
}

static int make_pass(const struct pass *pass)
{
	const struct requests_bpf *bpf = &pass->requests->bpf;

	return for_each_entry(bpf->connections, look_at_connection, pass)
		       ?: for_each_entry(bpf->overflow, look_at_overflow, pass);
}

int requests__visit_open(struct requests *requests, open_request_visitor *visit, void *context)
{
	return make_pass(&(struct pass){ requests, .visit = visit, .context = context });
}

static int look(struct requests *requests)
{
	return requests__visit_open(requests, NULL, NULL);
}

static int sweep(struct requests *requests)
{
	int err = iterator__run(requests->bpf.sweep);

	return err ? log_errno(err, "cannot look for the target's sockets") : 0;
}

static int do_chore(struct requests *requests, int (*chore)(struct requests *), uint64_t *next_ns)
{
	if (clock__monotonic_ns() < *next_ns)
		return 0;

	uint64_t cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID);
	int err = chore(requests);

	cpu_ns = clock__read_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns;
	*next_ns = clock__monotonic_ns() + cpu_ns * REST_FACTOR;
	return err;
}

static int on_tick(void *self)
{
	struct requests *requests = self;

	return do_chore(requests, sweep, &requests->next_sweep_ns)
		       ?: do_chore(requests, look, &requests->next_look_ns);
}

static int on_started(void *self)
{
	struct requests *requests = self;

	session__every(requests->session, TICK_NS, on_tick, requests);
	return do_chore(requests, sweep, &requests->next_sweep_ns);
}

static int on_stopped(void *requests)
{
	return make_pass(&(struct pass){ requests, .is_last = true });
}

static int on_report(void *self)
{
	struct requests *requests = self;

	if (__atomic_exchange_n(requests->bpf.lacked_room, false, __ATOMIC_RELAXED))
		log_warn("there is room for %" PRIu32 " connections, to %" PRIu32
			 " ports and peers; raise --max-connections, or narrow the target",
			 bpf_map__max_entries(requests->bpf.connections),
			 bpf_map__max_entries(requests->bpf.endpoints));
	return 0;
}

static void choose_hooks(struct requests_bpf *bpf, bool by_syscalls)
{
	for (size_t i = 0; i < ARRAY_SIZE(bpf->by_sockets); i++)
		bpf_program__set_autoload(bpf->by_sockets[i], !by_syscalls);
	for (size_t i = 0; i < ARRAY_SIZE(bpf->by_syscalls); i++)
		bpf_program__set_autoload(bpf->by_syscalls[i], by_syscalls);
}

static void size_maps(struct requests_bpf *bpf, const struct request_options *options)
{
	/* A map that grows in an interrupt is safe only with BPF's own allocator. */
	bool on_demand = features__has_function("bpf_mem_cache_alloc");
	uint32_t room = (uint32_t)options->max_connections
				?: (on_demand ? CONNECTIONS_ON_DEMAND : CONNECTIONS_PREALLOCATED);

	if (on_demand)
		bpf_map__set_map_flags(bpf->connections, BPF_F_NO_PREALLOC);
	bpf_map__set_max_entries(bpf->connections, room);
	/* The allocator keeps too few at hand for a burst of pipelined requests. */
	bpf_map__set_max_entries(bpf->overflow,
				 (uint32_t)options->max_connections ?: CONNECTIONS_PREALLOCATED);
	bpf_map__set_max_entries(bpf->endpoints, MAX((uint32_t)options->max_connections / 4,
						     bpf_map__max_entries(bpf->endpoints)));
	bpf_map__set_max_entries(bpf->paths, (uint32_t)MAX(options->max_paths, 1));
}

struct requests *requests__new(struct session *session, struct requests_bpf bpf,
			       const struct request_options *options)
{
	static const struct part part = {
		.started = on_started, .stopped = on_stopped, .report = on_report, .free = free
	};
	struct requests *requests = MEM_NEW(struct requests);
	struct timespec jiffy = {};

	clock_getres(CLOCK_MONOTONIC_COARSE, &jiffy);
	*requests = (struct requests){ .session = session, .bpf = bpf };
	*bpf.config = (struct request_config){
		.jiffy_ns = clock__to_ns(jiffy),
		.port_count = options->flows.port_count,
		.as_client = options->as_client,
		.has_target = targets__are_named(&session__options(session)->targets),
		/* The tracepoints came in Linux 6.3, and sendfile() passes them from 6.5. */
		.by_syscalls = options->by_syscalls ||
			       features__tracepoint_arguments("sock_send_length") < 0 ||
			       !features__has_function("splice_to_socket"),
		.wants_paths = options->max_paths,
		.wants_threads = options->wants_threads,
	};
	memcpy(bpf.config->ports, options->flows.ports, sizeof(bpf.config->ports));
	choose_hooks(&bpf, bpf.config->by_syscalls);
	bpf_program__set_autoattach(bpf.look, false);
	size_maps(&bpf, options);
	return session__own(session, &part, requests);
}

struct request_endpoint requests__endpoint(const struct requests *requests, uint32_t id)
{
	struct request_endpoint endpoint = {};

	bpf_map_lookup_elem(bpf_map__fd(requests->bpf.endpoints), &id, &endpoint);
	endpoint.comm[sizeof(endpoint.comm) - 1] = '\0';
	return endpoint;
}

struct request_path requests__path(const struct requests *requests, uint32_t id)
{
	struct request_path path = { .text = "[other]" };

	bpf_map_lookup_elem(bpf_map__fd(requests->bpf.paths), &id, &path);
	path.text[sizeof(path.text) - 1] = '\0';
	return path;
}

const char *request_endpoint__name(const struct request_endpoint *endpoint,
				   char text[static ENDPOINT_NAME_SIZE])
{
	static const struct ip_address none;
	size_t length = UNIX_PATH_SIZE;

	if (memcmp(&endpoint->address, &none, sizeof(none)) != 0)
		return endpoint__format(&endpoint->address, (uint16_t)endpoint->port, ':', text);
	snprintf(text, ENDPOINT_NAME_SIZE, "%" PRIu32, endpoint->port);
	if (endpoint->port)
		return text;
	while (length && !endpoint->path[length - 1])
		length--;
	for (size_t i = 0; i < length; i++)
		text[i] = (char)(endpoint->path[i] ?: '@');
	text[length] = '\0';
	return text;
}

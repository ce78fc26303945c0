/*
 * The request tracker, bpf/lib/net/requests.bpf.h. It chooses the hooks, finds what the target
 * serves, ends what no hook would, and lists what is open. The tool's BPF gets each request's end.
 */
#pragma once

#include "bpf/abi/net/requests.h"
#include "libtrace/kern/iterator.h"
#include "libtrace/net/flow.h"
#include "libtrace/session/session.h"

struct requests_bpf {
	struct request_config *config;
	struct bpf_map *connections, *overflow, *endpoints, *paths;
	struct bpf_program *by_sockets[3], *by_syscalls[2], *look;
	struct iterator_bpf sweep;
	const volatile __u64 *looked_since_ns;
	bool *lacked_room;
};
#define REQUESTS_BPF(s)                                                                            \
	((struct requests_bpf){ &(s)->rodata->request_config,                                      \
				(s)->maps.request_connections,                                     \
				(s)->maps.request_overflow,                                        \
				(s)->maps.request_endpoints,                                       \
				(s)->maps.request_paths,                                           \
				{ (s)->progs.request_on_receive, (s)->progs.request_on_send,       \
				  (s)->progs.request_on_data },                                    \
				{ (s)->progs.request_on_syscall, (s)->progs.request_on_segment },  \
				(s)->progs.request_look,                                           \
				ITERATOR_BPF(s, request_sweep),                                    \
				&(s)->bss->request_looked_since_ns,                                \
				&(s)->bss->request_lacked_room })

struct request_options {
	struct flow_filter flows; /* only its ports */
	bool as_client;
	bool by_syscalls;
	int64_t max_connections; /* 0 for what suits the kernel */

	/* The tool's own choices. */
	int64_t max_paths; /* 0 for no paths */
	bool wants_threads;
};

#define OPTS_REQUESTS(options)                                                                     \
	CLI_HEADING("Requests (all that the target serves, by default)"),                          \
		CLI_OPTION(0, "port", "PORT,...", flow__set_ports, &(options)->flows,              \
			   "only those to these TCP ports; may be repeated"),                      \
		CLI_FLAG(0, "client", &(options)->as_client, "those that it makes, by peer"),      \
		CLI_RANGE(0, "max-connections", "N", &(options)->max_connections, 1, 1 << 22,      \
			  "room for N connections, and as many pipelined requests"),               \
		CLI_FLAG(0, "trace-syscalls", &(options)->by_syscalls,                             \
			 "hook system calls, as on kernels before 6.5")

struct requests;

/* A part. Make it before those that report what it ends. */
struct requests *requests__new(struct session *session, struct requests_bpf bpf,
			       const struct request_options *options);

/* A request that is open, or a connection that cannot be timed. */
struct open_request {
	uint32_t endpoint;
	uint64_t service, age_ns;
	enum connection_look kind; /* CONNECTION_QUIET for a parsed request */
	bool has_protocol;	   /* false until the target has read from its connection */
	struct request request;
	uint64_t socket;
	uint32_t tgid, tid; /* of the latest call, with wants_threads */
};
typedef void open_request_visitor(const struct open_request *open, void *context);

/* Reports its failure. */
int requests__visit_open(struct requests *requests, open_request_visitor *visit, void *context);

/* All zeroes for an id that is not known. The text in it is untrusted. */
struct request_endpoint requests__endpoint(const struct requests *requests, uint32_t id);
/* "[other]" for one that found no room. */
struct request_path requests__path(const struct requests *requests, uint32_t id);

#define ENDPOINT_NAME_SIZE (UNIX_PATH_SIZE + 1)
/* A port, a peer's address and port, a socket's path, or its abstract name after "@". */
const char *request_endpoint__name(const struct request_endpoint *endpoint,
				   char text[static ENDPOINT_NAME_SIZE]);

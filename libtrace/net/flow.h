/* TCP flows as users write and read them. */
#pragma once

#include <stdint.h>

#include "bpf/abi/net/retransmit.h"
#include "libtrace/cli/cli.h"
#include "libtrace/io/columns.h"

struct flow_options {
	struct flow_filter filter; /* all but netns, which flow_options__resolve() fills */
	const char *netns;
};

cli_setter flow__set_ports, flow__set_prefixes;

#define OPTS_FLOW(options)                                                                         \
	CLI_HEADING("Flows (all by default)"),                                                     \
		CLI_CHOICE('4', "ipv4", &(options)->filter.ip_version, 4, "only IPv4"),            \
		CLI_CHOICE('6', "ipv6", &(options)->filter.ip_version, 6, "only IPv6"),            \
		CLI_OPTION(0, "port", "PORT,...", flow__set_ports, &(options)->filter,             \
			   "only flows with one of these ports at either end"),                    \
		CLI_OPTION(0, "addr", "CIDR,...", flow__set_prefixes, &(options)->filter,          \
			   "only flows with one of these addresses at either end"),                \
		CLI_STRING(0, "netns", "NAME|PATH", &(options)->netns,                             \
			   "only this network namespace")

/* Refuses options that no flow could pass, as bad usage. */
int flow_options__check(const struct flow_options *options);
/* Reports its failure. */
int flow_options__resolve(const struct flow_options *options, struct flow_filter *ret_filter);
/* NULL without --netns. The caller frees it. */
char *flow_options__netns_path(const struct flow_options *options);

/* A descriptor, or -1 unless the path is a network namespace's. */
int netns__open(const char *path);

#define ENDPOINT_SIZE 54

/* BCC writes ADDR:PORT for an event and [ADDR]#PORT for a flow. IPv6 always has the brackets. */
const char *endpoint__format(const struct ip_address *address, uint16_t port, char separator,
			     char text[static ENDPOINT_SIZE]);

static inline int flow__ip_version(const struct flow *flow)
{
	return ip_address__is_v4(&flow->remote) ? 4 : 6;
}

/* Of a struct flow. The first is its IP version in text, and all of it in JSON. */
extern const struct cell_type cell__flow, cell__local_end, cell__remote_end;
/* Of a struct ip_address, in text. */
extern const struct cell_type cell__ip_address;
/* Such as "ESTABLISHED", or the number of a state that has no name. */
extern const struct cell_type cell__tcp_state;

/* TCP flows as users write and read them. */
#pragma once

#include <stdint.h>

#include "bpf/abi/net/retransmit.h"
#include "libtrace/cli/cli.h"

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

#define IP_TEXT_SIZE 46

const char *ip_address__format(const struct ip_address *address, char text[static IP_TEXT_SIZE]);

static inline int flow__ip_version(const struct flow *flow)
{
	return ip_address__is_v4(&flow->remote) ? 4 : 6;
}

/* Such as "ESTABLISHED". A state that has no name is written into text as a number. */
const char *tcp_state__name(uint8_t state, char text[static 4]);

#include "libtrace/net/flow.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"

#define V4_MAPPED_BITS 96

const char *flow__set_ports(const struct cli_option *row, const char *value)
{
	struct flow_filter *filter = row->dest;
	OWNED_MEM char *list = mem__strdup(value);

	for (char *rest = list; rest;) {
		uint64_t port;

		if (parse__u64(strsep(&rest, ","), &port) || port < 1 || port > UINT16_MAX)
			return "ports from 1 to 65535, separated by commas";
		if (filter->port_count == MAX_FLOW_PORTS)
			return "at most 16 ports";
		filter->ports[filter->port_count++] = (uint16_t)port;
	}
	return NULL;
}

static bool parse_prefix(char *text, struct ip_prefix *prefix)
{
	const char *address = strsep(&text, "/");
	uint64_t fixed_bits = 0;

	*prefix = (struct ip_prefix){ .address.words[2] = htonl(0xffff) };
	if (inet_pton(AF_INET, address, &prefix->address.words[3]) == 1)
		fixed_bits = V4_MAPPED_BITS;
	else if (inet_pton(AF_INET6, address, prefix->address.words) != 1)
		return false;

	uint64_t bits = 128 - fixed_bits;

	if (text && (parse__u64(text, &bits) || bits > 128 - fixed_bits))
		return false;
	bits += fixed_bits;
	for (size_t i = 0; i < ARRAY_SIZE(prefix->mask.words); i++) {
		uint64_t word_bits = MIN(bits, 32);

		prefix->mask.words[i] = htonl((uint32_t)(UINT64_MAX << (32 - word_bits)));
		prefix->address.words[i] &= prefix->mask.words[i];
		bits -= word_bits;
	}
	return true;
}

const char *flow__set_prefixes(const struct cli_option *row, const char *value)
{
	struct flow_filter *filter = row->dest;
	OWNED_MEM char *list = mem__strdup(value);

	for (char *rest = list; rest; filter->prefix_count++) {
		if (filter->prefix_count == MAX_FLOW_PREFIXES)
			return "at most 16 addresses";
		if (!parse_prefix(strsep(&rest, ","), &filter->prefixes[filter->prefix_count]))
			return "addresses or prefixes, such as 192.0.2.1,10.0.0.0/8,2001:db8::/32";
	}
	return NULL;
}

static bool has_addresses_of(const struct ip_prefix *prefix, uint32_t ip_version)
{
	const struct ip_address any_v4 = { .words[2] = htonl(0xffff) };

	/* Masking leaves an IPv4 address whole only if the prefix holds nothing else. */
	if (ip_version == 6)
		return !ip_address__is_v4(&prefix->address);
	for (size_t i = 0; i < V4_MAPPED_BITS / 32; i++) {
		if ((any_v4.words[i] & prefix->mask.words[i]) != prefix->address.words[i])
			return false;
	}
	return true;
}

int flow_options__check(const struct flow_options *options)
{
	const struct flow_filter *filter = &options->filter;

	if (!filter->ip_version || !filter->prefix_count)
		return 0;
	for (size_t i = 0; i < filter->prefix_count; i++) {
		if (has_addresses_of(&filter->prefixes[i], filter->ip_version))
			return 0;
	}
	return cli__usage_error("--addr has no IPv%u address, so no flow could pass; drop -%u",
				filter->ip_version, filter->ip_version);
}

/* Looks before it opens, since the path may name a FIFO or a device. */
int netns__open(const char *path)
{
	struct statfs filesystem;

	if (statfs(path, &filesystem) || filesystem.f_type != NSFS_MAGIC)
		return -1;

	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd >= 0 && ioctl(fd, NS_GET_NSTYPE) != CLONE_NEWNET)
		owned__close(&fd);
	return fd;
}

char *flow_options__netns_path(const struct flow_options *options)
{
	const char *name = options->netns;

	return name ? mem__printf("%s%s", strchr(name, '/') ? "" : "/run/netns/", name) : NULL;
}

int flow_options__resolve(const struct flow_options *options, struct flow_filter *ret_filter)
{
	static const char remedy[] = "give a name from 'ip netns' or a path like /proc/PID/ns/net";
	OWNED_MEM char *path = flow_options__netns_path(options);
	struct stat status;

	*ret_filter = options->filter;
	if (!path)
		return 0;
	if (stat(path, &status))
		return log_error(-errno, "cannot find the network namespace %s: %s; %s", path,
				 strerror(errno), remedy);

	OWNED_FD int fd = netns__open(path);

	if (fd < 0)
		return log_error(-EINVAL, "%s is not a network namespace; %s", path, remedy);
	ret_filter->netns = (uint32_t)status.st_ino;
	return 0;
}

static const char *format_address(const struct ip_address *address,
				  char text[static INET6_ADDRSTRLEN])
{
	if (ip_address__is_v4(address))
		return inet_ntop(AF_INET, &address->words[3], text, INET6_ADDRSTRLEN);
	return inet_ntop(AF_INET6, address->words, text, INET6_ADDRSTRLEN);
}

const char *endpoint__format(const struct ip_address *address, uint16_t port, char separator,
			     char text[static ENDPOINT_SIZE])
{
	bool bare = separator == ':' && ip_address__is_v4(address);
	char ip[INET6_ADDRSTRLEN];

	snprintf(text, ENDPOINT_SIZE, bare ? "%s%c%u" : "[%s]%c%u", format_address(address, ip),
		 separator, port);
	return text;
}

static void print_ip_version(const struct cell *cell, FILE *out)
{
	fprintf(out, "%*d", cell->width, flow__ip_version(cell->field));
}

static void write_flow(const struct cell *cell, struct json *json)
{
	const struct flow *flow = cell->field;
	char text[INET6_ADDRSTRLEN];

	json__u64(json, "netns", flow->netns);
	json__u64(json, "ip", flow__ip_version(flow));
	json__string(json, "laddr", format_address(&flow->local, text));
	json__u64(json, "lport", flow->local_port);
	json__string(json, "raddr", format_address(&flow->remote, text));
	json__u64(json, "rport", flow->remote_port);
}

static void print_local_end(const struct cell *cell, FILE *out)
{
	const struct flow *flow = cell->field;
	char text[ENDPOINT_SIZE];

	cell__print(cell, endpoint__format(&flow->local, flow->local_port, ':', text), out);
}

static void print_remote_end(const struct cell *cell, FILE *out)
{
	const struct flow *flow = cell->field;
	char text[ENDPOINT_SIZE];

	cell__print(cell, endpoint__format(&flow->remote, flow->remote_port, ':', text), out);
}

static void print_address(const struct cell *cell, FILE *out)
{
	cell__print(cell, format_address(cell->field, (char[INET6_ADDRSTRLEN]){}), out);
}

static const char *name_state(uint8_t state, char text[static 4])
{
	static const char *const names[] = {
		"ESTABLISHED", "SYN_SENT",   "SYN_RECV", "FIN_WAIT1", "FIN_WAIT2", "TIME_WAIT",
		"CLOSE",       "CLOSE_WAIT", "LAST_ACK", "LISTEN",    "CLOSING",   "NEW_SYN_RECV",
	};

	if (state >= 1 && state <= ARRAY_SIZE(names))
		return names[state - 1];
	snprintf(text, 4, "%u", state);
	return text;
}

static void print_state(const struct cell *cell, FILE *out)
{
	cell__print(cell, name_state((uint8_t)cell__number(cell), (char[4]){}), out);
}

static void write_state(const struct cell *cell, struct json *json)
{
	json__string(json, cell->column->key, name_state((uint8_t)cell__number(cell), (char[4]){}));
}

const struct cell_type cell__flow = { .print = print_ip_version, .write = write_flow };
const struct cell_type cell__local_end = { .print = print_local_end };
const struct cell_type cell__remote_end = { .print = print_remote_end };
const struct cell_type cell__ip_address = { .print = print_address };
const struct cell_type cell__tcp_state = { .print = print_state, .write = write_state };

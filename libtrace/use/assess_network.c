/* Each network interface, and TCP. */
#include <math.h>

#include "libtrace/base/macros.h"
#include "libtrace/use/assess_internal.h"
#include "libtrace/use/top.h"

/* The columns of /proc/net/dev. */
enum {
	RX_BYTES,
	RX_ERRORS = 2,
	RX_DROPS,
	RX_FIFO,
	TX_BYTES = 8,
	TX_ERRORS = 10,
	TX_DROPS,
	TX_FIFO
};

/*
 * Frames that no protocol wants count as received drops, and are no fault. Where they cannot be
 * told apart, only those that the device itself missed are known to be one.
 */
static void add_drops(const struct evidence *evidence, struct resource *net)
{
	double received = GROWTH(PROC_NET_DEV, net->name, RX_DROPS);
	double missed = counters__value(&evidence->after.missed_frames, net->name, 0) -
			counters__value(&evidence->before.missed_frames, net->name, 0);
	double at_most = fmax(received - fmax(missed, 0), 0);
	double unwanted =
		fmin(fmax(counters__value(&evidence->unwanted_frames, net->name, 0), 0), at_most);
	bool is_known = evidence->knows_unwanted_frames;

	ADD_FIGURE(net, SATURATION, "drops", UNIT_COUNT,
		   received + GROWTH(PROC_NET_DEV, net->name, TX_DROPS),
		   .flag_from = (is_known ? unwanted : at_most) + ANY);
	ADD_FIGURE(net, SATURATION, "drops_of_unwanted_frames", UNIT_COUNT,
		   is_known ? unwanted : NAN, evidence->untraced ?: "the kernel does not say",
		   .is_left_out = at_most == 0);
}

static void assess_interface(const struct evidence *evidence, struct checklist *list,
			     const char *name)
{
	struct resource *net = checklist__add(list, "net", name);
	double received = RATE(PROC_NET_DEV, name, RX_BYTES),
	       sent = RATE(PROC_NET_DEV, name, TX_BYTES);
	double speed = sysfs__number(evidence->root, "class/net", name, "speed") * 1e6 / 8;

	ADD_FIGURE(net, UTILIZATION, "busy", UNIT_RATIO,
		   speed > 0 ? MAX(received, sent) / speed : NAN,
		   speed > 0 ? NULL : "no link speed");
	ADD_FIGURE(net, UTILIZATION, "received", UNIT_BYTES_PER_SECOND, received);
	ADD_FIGURE(net, UTILIZATION, "sent", UNIT_BYTES_PER_SECOND, sent);
	add_drops(evidence, net);
	ADD_FIGURE(net, SATURATION, "overruns", UNIT_COUNT,
		   GROWTH(PROC_NET_DEV, name, RX_FIFO) + GROWTH(PROC_NET_DEV, name, TX_FIFO),
		   .flag_from = ANY);
	ADD_FIGURE(net, ERRORS, "errors", UNIT_COUNT,
		   GROWTH(PROC_NET_DEV, name, RX_ERRORS) + GROWTH(PROC_NET_DEV, name, TX_ERRORS),
		   .flag_from = ANY);
	net->is_idle = received + sent == 0 && !resource__is_flagged(net);
	net->next = checklist__command(list, "ip -s -s link show dev ", name, "");
}

static void assess_tcp(const struct evidence *evidence, struct checklist *list)
{
	struct resource *tcp = checklist__add(list, "tcp", NULL);
	double overflows = GROWTH(PROC_NETSTAT, "TcpExtListenOverflows", 0);
	double own = GROWTH(PROC_SNMP, "TcpRetransSegs", 0);
	double all = (double)(retransmit_totals__segments(&evidence->retransmits.recorded) +
			      retransmit_totals__segments(&evidence->retransmits.lost));

	ADD_FIGURE(tcp, UTILIZATION, "established", UNIT_COUNT,
		   LEVEL(PROC_SNMP, "TcpCurrEstab", 0));
	ADD_FIGURE(tcp, UTILIZATION, "segments_sent", UNIT_PER_SECOND,
		   RATE(PROC_SNMP, "TcpOutSegs", 0));
	ADD_FIGURE(tcp, SATURATION, "listen_overflows", UNIT_COUNT, overflows, .flag_from = ANY);
	ADD_FIGURE(tcp, SATURATION, "backlog_drops", UNIT_COUNT,
		   GROWTH(PROC_NETSTAT, "TcpExtTCPBacklogDrop", 0), .flag_from = ANY);
	ADD_FIGURE(tcp, ERRORS, "retransmits", UNIT_COUNT, own, .flag_from = ANY);
	ADD_FIGURE(tcp, ERRORS, "retransmits_in_any_netns", UNIT_COUNT,
		   evidence->untraced ? NAN : all, evidence->untraced, ANY);
	ADD_FIGURE(tcp, ERRORS, "bad_segments", UNIT_COUNT, GROWTH(PROC_SNMP, "TcpInErrs", 0),
		   .flag_from = ANY);
	tcp->top[0] = top__retransmitters(evidence, list);
	if (overflows > 0)
		tcp->next = "ss -ltnp";
	else
		tcp->next = own > 0 || all > 0 ? "tcpretrans -ce 5" : "nstat -s 'Tcp*'";
}

void assess__network(const struct evidence *evidence, struct checklist *list)
{
	VEC_FOR_EACH(&evidence->after.files[PROC_NET_DEV].rows, row)
		assess_interface(evidence, list, row->name);
	assess_tcp(evidence, list);
}

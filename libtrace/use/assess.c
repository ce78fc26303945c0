#include "libtrace/use/assess.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/sys/process_usage.h"

/* Even an idle host queues for moments, so queueing is flagged only from these. */
#define QUEUED_ON_AVERAGE 0.5
#define STALLED_SHARE 0.1
#define SLOW_REQUEST_SECONDS 0.001
#define ANY 1

#define BUSY_SHARE 0.5 /* from which a resource's users are named */
#define RECENT_NS (600 * NSEC_PER_SEC)
#define MAX_MESSAGES 3
#define SECTOR_BYTES 512
#define P99 990

/* Columns, as proc(5) and the kernel's iostats.rst give them. */
enum {
	CPU_USER,
	CPU_NICE,
	CPU_SYSTEM,
	CPU_IDLE,
	CPU_IOWAIT,
	CPU_IRQ,
	CPU_SOFTIRQ,
	CPU_STEAL
};
enum {
	READS,
	SECTORS_READ = 2,
	READ_MS,
	WRITES,
	SECTORS_WRITTEN = 6,
	WRITE_MS,
	IN_FLIGHT,
	BUSY_MS,
	WEIGHTED_MS
};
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

/* These need `evidence` in scope. */
#define LEVEL(source, name, index) evidence__level(evidence, source, name, index)
#define GROWTH(source, name, index) evidence__growth(evidence, source, name, index)
#define RATE(source, name, index) (GROWTH(source, name, index) / evidence__seconds(evidence))

/* A command with one word that came from outside, quoted for a shell if it needs that. */
static const char *command(struct checklist *list, const char *start, const char *word,
			   const char *end)
{
	static const char plain[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-@:";
	const char *quote = word[strspn(word, plain)] ? "'" : "";
	OWNED_MEM char *escaped = mem__alloc(strlen(word) + 1, sizeof("'\\''"));

	for (char *to = escaped; *word; word++)
		to = *word == '\'' ? stpcpy(to, "'\\''") : mempcpy(to, word, 1);

	OWNED_MEM char *text = mem__printf("%s%s%s%s%s", start, quote, escaped, quote, end);

	return pool__string(&list->strings, text);
}

static void add_pressure(const struct evidence *evidence, struct resource *resource,
			 enum source source, double flag_from)
{
	ADD_FIGURE(resource, SATURATION, "stalled", UNIT_RATIO, RATE(source, "some", 0) / 1e6,
		   "PSI is off", flag_from);
}

static struct top_users top_processes(const struct evidence *evidence, struct checklist *list,
				      enum usage_kind kind, const char *measure, enum unit unit)
{
	struct top_users top = { .measure = measure, .unit = unit };

	TABLE_FOR_EACH(&evidence->after.processes, i) {
		const uint32_t *tgid = table__key(&evidence->after.processes, i);
		const struct process_usage *now = table__value(&evidence->after.processes, i);
		const struct process_usage *then = table__find(&evidence->before.processes, tgid);
		double value = now->used[kind];

		if (kind != USAGE_RESIDENT_BYTES) {
			value -= then && then->start_ticks == now->start_ticks ? then->used[kind]
									       : 0;
			value /= evidence__seconds(evidence);
		}
		top_users__offer(
			&top,
			(struct user){ *tgid, pool__string(&list->strings, now->comm), value });
	}
	return top;
}

/* The share of a CPU's ticks in the columns whose bits are set. */
static double cpu_share(const struct evidence *evidence, const char *row, unsigned int columns)
{
	double part = 0, whole = 0;

	for (unsigned int column = 0; column <= CPU_STEAL; column++) {
		/* iowait can step back. */
		double ticks = fmax(GROWTH(PROC_STAT, row, column), 0);

		whole += ticks;
		part += columns >> column & 1 ? ticks : 0;
	}
	return part / whole;
}

static void assess_cpus(const struct evidence *evidence, struct checklist *list)
{
	const unsigned int kernel = 1 << CPU_SYSTEM | 1 << CPU_IRQ | 1 << CPU_SOFTIRQ;
	const unsigned int busy = kernel | 1 << CPU_USER | 1 << CPU_NICE;
	struct resource *cpu = checklist__add(list, "cpu", NULL);
	double busiest = NAN, idlest = NAN, count = 0;
	double waiting = evidence->untraced ? evidence->excess_threads / evidence->looks
					    : (double)evidence->run_queue.sum_ns / NSEC_PER_SEC /
						      evidence__seconds(evidence);
	double p99 = (double)hist__percentile_ns(&evidence->run_queue, P99) / NSEC_PER_SEC;

	VEC_FOR_EACH(&evidence->after.files[PROC_STAT].rows, row) {
		if (is_cpu_row(row)) {
			busiest = fmax(busiest, cpu_share(evidence, row->name, busy));
			idlest = fmin(idlest, cpu_share(evidence, row->name, busy));
			count++;
		}
	}
	ADD_FIGURE(cpu, UTILIZATION, "busy", UNIT_RATIO, cpu_share(evidence, "cpu", busy));
	ADD_FIGURE(cpu, UTILIZATION, "kernel", UNIT_RATIO, cpu_share(evidence, "cpu", kernel));
	ADD_FIGURE(cpu, UTILIZATION, "cpus", UNIT_COUNT, count ?: NAN);
	ADD_FIGURE(cpu, UTILIZATION, "busiest", UNIT_RATIO, busiest);
	ADD_FIGURE(cpu, UTILIZATION, "idlest", UNIT_RATIO, idlest);
	ADD_FIGURE(cpu, SATURATION, "threads_waiting", UNIT_COUNT, waiting, evidence->untraced,
		   QUEUED_ON_AVERAGE);
	ADD_FIGURE(cpu, SATURATION, "p99_wait", UNIT_SECONDS, evidence->untraced ? NAN : p99,
		   evidence->untraced);
	ADD_FIGURE(cpu, SATURATION, "stolen", UNIT_RATIO,
		   cpu_share(evidence, "cpu", 1 << CPU_STEAL), .flag_from = STALLED_SHARE);
	add_pressure(evidence, cpu, PRESSURE_CPU, 0);
	ADD_FIGURE(cpu, ERRORS, "errors", UNIT_COUNT, NAN, "only in the kernel's log");
	cpu->next = "tstates 5 1";
	if (busiest >= BUSY_SHARE || resource__is_flagged(cpu))
		cpu->top[0] = top_processes(evidence, list, USAGE_CPU_SECONDS, "cpu", UNIT_RATIO);
}

static void assess_memory(const struct evidence *evidence, struct checklist *list)
{
	struct resource *memory = checklist__add(list, "memory", NULL);
	double total = LEVEL(PROC_MEMINFO, "MemTotal", 0);
	double used = 1 - LEVEL(PROC_MEMINFO, "MemAvailable", 0) / total;
	double swap = LEVEL(PROC_MEMINFO, "SwapTotal", 0) - LEVEL(PROC_MEMINFO, "SwapFree", 0);
	double swapped_out = GROWTH(PROC_VMSTAT, "pswpout", 0), stalls = NAN;

	/* There is one for each zone. */
	VEC_FOR_EACH(&evidence->after.files[PROC_VMSTAT].rows, row) {
		if (text__starts_with(row->name, "allocstall"))
			stalls = fmax(stalls, 0) + GROWTH(PROC_VMSTAT, row->name, 0);
	}
	ADD_FIGURE(memory, UTILIZATION, "used", UNIT_RATIO, used);
	ADD_FIGURE(memory, UTILIZATION, "total", UNIT_BYTES, total * 1024);
	ADD_FIGURE(memory, UTILIZATION, "swap_used", UNIT_BYTES, swap * 1024);
	ADD_FIGURE(memory, SATURATION, "reclaim_stalls", UNIT_COUNT, stalls, .flag_from = ANY);
	/* Swapping in alone is the echo of pressure that has passed. */
	ADD_FIGURE(memory, SATURATION, "swap_ins", UNIT_COUNT, GROWTH(PROC_VMSTAT, "pswpin", 0),
		   .flag_from = swapped_out > 0 ? ANY : 0);
	ADD_FIGURE(memory, SATURATION, "swap_outs", UNIT_COUNT, swapped_out);
	add_pressure(evidence, memory, PRESSURE_MEMORY, STALLED_SHARE);
	ADD_FIGURE(memory, ERRORS, "oom_kills", UNIT_COUNT, GROWTH(PROC_VMSTAT, "oom_kill", 0),
		   .flag_from = ANY);
	memory->next = GROWTH(PROC_VMSTAT, "oom_kill", 0) > 0 ? "dmesg | grep -i 'killed process'"
							      : "tstates 5 1";
	if (used >= BUSY_SHARE || resource__is_flagged(memory)) {
		memory->top[0] =
			top_processes(evidence, list, USAGE_RESIDENT_BYTES, "resident", UNIT_BYTES);
		memory->top[1] = top_processes(evidence, list, USAGE_MAJOR_FAULTS, "major_faults",
					       UNIT_PER_SECOND);
	}
}

static void add_disk_latency(const struct evidence *evidence, struct resource *disk)
{
	double p99 = NAN;

	VEC_FOR_EACH(&evidence->disks, traced) {
		if (strcmp(traced->name, disk->name) == 0)
			p99 = traced->p99_seconds;
	}
	ADD_FIGURE(disk, SATURATION, "p99_latency", UNIT_SECONDS, p99,
		   evidence->untraced ?: "no requests of its own");
}

static void assess_disk(const struct evidence *evidence, struct checklist *list, const char *name)
{
	struct resource *disk = checklist__add(list, "disk", name);
	double requests =
		GROWTH(PROC_DISKSTATS, name, READS) + GROWTH(PROC_DISKSTATS, name, WRITES);
	double request_ms =
		GROWTH(PROC_DISKSTATS, name, READ_MS) + GROWTH(PROC_DISKSTATS, name, WRITE_MS);
	double mean_seconds = requests == 0 ? 0 : request_ms / requests / 1000;
	double sectors = RATE(PROC_DISKSTATS, name, SECTORS_READ) +
			 RATE(PROC_DISKSTATS, name, SECTORS_WRITTEN);
	double busy = RATE(PROC_DISKSTATS, name, BUSY_MS) / 1000;
	double queue = RATE(PROC_DISKSTATS, name, WEIGHTED_MS) / 1000;
	double errors = counters__value(&evidence->after.disk_errors, name, 0) -
			counters__value(&evidence->before.disk_errors, name, 0);
	/* A request is counted when it ends, so a hung disk would look idle. */
	double hung = MIN(counters__value(&evidence->before.files[PROC_DISKSTATS], name, IN_FLIGHT),
			  LEVEL(PROC_DISKSTATS, name, IN_FLIGHT));
	bool is_hung = hung > 0 && requests == 0 && queue == 0;
	bool has_requests = !isnan(sysfs__number(evidence->root, "block", name, "mq/0/nr_tags"));

	ADD_FIGURE(disk, UTILIZATION, "busy", UNIT_RATIO, busy > 1 ? 1 : busy);
	ADD_FIGURE(disk, UTILIZATION, "requests", UNIT_PER_SECOND,
		   requests / evidence__seconds(evidence));
	ADD_FIGURE(disk, UTILIZATION, "throughput", UNIT_BYTES_PER_SECOND, sectors * SECTOR_BYTES);
	/* A fast device serves many requests at once, and none of them queues. */
	ADD_FIGURE(disk, SATURATION, "outstanding", UNIT_COUNT, is_hung ? hung : queue,
		   .flag_from =
			   is_hung || mean_seconds >= SLOW_REQUEST_SECONDS ? QUEUED_ON_AVERAGE : 0);
	ADD_FIGURE(disk, SATURATION, "mean_latency", UNIT_SECONDS, is_hung ? NAN : mean_seconds,
		   "no request ended");
	add_disk_latency(evidence, disk);
	ADD_FIGURE(disk, ERRORS, "errors", UNIT_COUNT, errors, "only in the kernel's log", ANY);
	disk->is_idle = requests == 0 && !(queue > 0) && !resource__is_flagged(disk);
	if (errors > 0)
		disk->next = command(list, "dmesg | grep -F ", name, "");
	else if (has_requests && !is_hung)
		disk->next = command(list, "biolatency -DQ -d ", name, " 5 1");
	else
		disk->next = "tstates 5 1";
	if (busy >= BUSY_SHARE || resource__is_flagged(disk))
		disk->top[0] = top_processes(evidence, list, USAGE_DISK_BYTES, "io_on_any_disk",
					     UNIT_BYTES_PER_SECOND);
}

static void assess_storage(const struct evidence *evidence, struct checklist *list)
{
	const struct counters *disks = &evidence->after.files[PROC_DISKSTATS];
	struct resource *all = checklist__add(list, "io", NULL);

	add_pressure(evidence, all, PRESSURE_IO, 0);
	if (disks->err)
		ADD_FIGURE(all, UTILIZATION, "disks", UNIT_COUNT, NAN,
			   "cannot read /proc/diskstats");
	/* Partitions are not in /sys/block, and a device with no medium has no size. */
	VEC_FOR_EACH(&disks->rows, row) {
		if (sysfs__number(evidence->root, "block", row->name, "size") > 0)
			assess_disk(evidence, list, row->name);
	}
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
	ADD_FIGURE(net, SATURATION, "drops", UNIT_COUNT,
		   GROWTH(PROC_NET_DEV, name, RX_DROPS) + GROWTH(PROC_NET_DEV, name, TX_DROPS),
		   .flag_from = ANY);
	ADD_FIGURE(net, SATURATION, "overruns", UNIT_COUNT,
		   GROWTH(PROC_NET_DEV, name, RX_FIFO) + GROWTH(PROC_NET_DEV, name, TX_FIFO),
		   .flag_from = ANY);
	ADD_FIGURE(net, ERRORS, "errors", UNIT_COUNT,
		   GROWTH(PROC_NET_DEV, name, RX_ERRORS) + GROWTH(PROC_NET_DEV, name, TX_ERRORS),
		   .flag_from = ANY);
	net->is_idle = received + sent == 0 && !resource__is_flagged(net);
	net->next = command(list, "ip -s -s link show dev ", name, "");
}

static struct top_users top_retransmitters(const struct evidence *evidence, struct checklist *list)
{
	struct top_users top = { .measure = "retransmits", .unit = UNIT_COUNT };
	struct table owners = TABLE_OF(uint32_t, struct user);

	VEC_FOR_EACH(&evidence->retransmits.flows, flow) {
		const struct socket_owner *owner = &flow->seen.owner;
		struct user *user = table__insert(&owners, &owner->tgid, NULL);

		user->tgid = owner->tgid;
		user->comm = pool__intern(&list->strings, owner->comm, COMM_SIZE);
		user->value +=
			owner->tgid ? (double)retransmit_totals__segments(&flow->seen.totals) : 0;
	}
	TABLE_FOR_EACH(&owners, i)
		top_users__offer(&top, *(struct user *)table__value(&owners, i));
	table__done(&owners);
	return top;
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
	tcp->top[0] = top_retransmitters(evidence, list);
	if (overflows > 0)
		tcp->next = "ss -ltnp";
	else
		tcp->next = own > 0 || all > 0 ? "tcpretrans -ce 5" : "nstat -s 'Tcp*'";
}

static void assess_kernel_log(const struct evidence *evidence, struct checklist *list)
{
	struct resource *log = checklist__add(list, "kernel", NULL);
	const struct kernel_errors *errors = &evidence->log;
	const char *unknown =
		evidence->log_err == -ENOENT ? "no /dev/kmsg" : "may not read the log";
	size_t first = errors->count;

	while (first && errors->items[first - 1].time_ns + RECENT_NS >= evidence->after.time_ns)
		first--;
	first = MIN(first, evidence->old_errors);
	ADD_FIGURE(log, ERRORS, "logged", UNIT_COUNT,
		   evidence->log_err ? NAN : (double)(errors->count - evidence->old_errors),
		   unknown, ANY);
	ADD_FIGURE(log, ERRORS, "logged_in_10_minutes", UNIT_COUNT,
		   evidence->log_err ? NAN : (double)(errors->count - first), unknown);
	for (size_t i = errors->count - MIN(errors->count - first, MAX_MESSAGES); i < errors->count;
	     i++)
		VEC_PUSH(&log->messages, pool__string(&list->strings, errors->items[i].text));
	log->next = "dmesg -l emerg,alert,crit,err";
}

static const char controller_is_off[] = "its controller is off";

static struct resource *add_limited(const struct evidence *evidence, struct checklist *list,
				    const char *kind, enum unit unit, double used, double limit)
{
	struct resource *resource = checklist__add(list, kind, evidence->cgroup);

	ADD_FIGURE(resource, UTILIZATION, "current", unit, used, controller_is_off);
	ADD_FIGURE(resource, UTILIZATION, "limit", unit, limit, controller_is_off);
	if (isfinite(limit) && limit > 0)
		ADD_FIGURE(resource, UTILIZATION, "used", UNIT_RATIO, used / limit);
	resource->next = command(list, "tstates --cgroup ", evidence->cgroup, " 5 1");
	return resource;
}

static void assess_cgroup(const struct evidence *evidence, struct checklist *list)
{
	struct resource *part =
		add_limited(evidence, list, "cgroup_cpu", UNIT_COUNT,
			    RATE(CGROUP_CPU_STAT, "usage_usec", 0) / 1e6,
			    LEVEL(CGROUP_CPU_MAX, "", 0) / LEVEL(CGROUP_CPU_MAX, "", 1));

	ADD_FIGURE(part, SATURATION, "throttled_periods", UNIT_COUNT,
		   GROWTH(CGROUP_CPU_STAT, "nr_throttled", 0), controller_is_off, ANY);
	ADD_FIGURE(part, SATURATION, "throttled", UNIT_SECONDS,
		   GROWTH(CGROUP_CPU_STAT, "throttled_usec", 0) / 1e6, controller_is_off);
	add_pressure(evidence, part, CGROUP_CPU_PRESSURE, STALLED_SHARE);

	part = add_limited(evidence, list, "cgroup_memory", UNIT_BYTES,
			   LEVEL(CGROUP_MEMORY_CURRENT, "", 0), LEVEL(CGROUP_MEMORY_MAX, "", 0));
	ADD_FIGURE(part, SATURATION, "reclaim_stalls", UNIT_COUNT,
		   GROWTH(CGROUP_MEMORY_EVENTS, "high", 0) + GROWTH(CGROUP_MEMORY_EVENTS, "max", 0),
		   controller_is_off, ANY);
	add_pressure(evidence, part, CGROUP_MEMORY_PRESSURE, STALLED_SHARE);
	ADD_FIGURE(part, ERRORS, "oom_kills", UNIT_COUNT,
		   GROWTH(CGROUP_MEMORY_EVENTS, "oom_kill", 0), controller_is_off, ANY);

	part = add_limited(evidence, list, "cgroup_pids", UNIT_COUNT,
			   LEVEL(CGROUP_PIDS_CURRENT, "", 0), LEVEL(CGROUP_PIDS_MAX, "", 0));
	ADD_FIGURE(part, ERRORS, "refused_forks", UNIT_COUNT, GROWTH(CGROUP_PIDS_EVENTS, "max", 0),
		   controller_is_off, ANY);

	const char *next = part->next;

	part = checklist__add(list, "cgroup_io", evidence->cgroup);
	add_pressure(evidence, part, CGROUP_IO_PRESSURE, STALLED_SHARE);
	part->next = next;
}

void assess__all(const struct evidence *evidence, struct checklist *list)
{
	assess_cpus(evidence, list);
	assess_memory(evidence, list);
	assess_storage(evidence, list);
	VEC_FOR_EACH(&evidence->after.files[PROC_NET_DEV].rows, row)
		assess_interface(evidence, list, row->name);
	assess_tcp(evidence, list);
	assess_kernel_log(evidence, list);
	if (evidence->cgroup)
		assess_cgroup(evidence, list);
}

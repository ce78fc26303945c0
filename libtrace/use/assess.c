#include "libtrace/use/assess.h"

#include <errno.h>
#include <math.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/use/assess_internal.h"
#include "libtrace/use/top.h"

#define RECENT_NS (600 * NSEC_PER_SEC)
#define MAX_MESSAGES 3

/* The columns of /proc/stat. */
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
void assess__pressure(const struct evidence *evidence, struct resource *resource,
		      enum source source, double flag_from)
{
	ADD_FIGURE(resource, SATURATION, "stalled", UNIT_RATIO, RATE(source, "some", 0) / 1e6,
		   "PSI is off", flag_from);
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

static double threads_waiting(const struct evidence *evidence)
{
	if (!evidence->untraced)
		return evidence->run_queue_seconds / evidence->traced_seconds;
	/* Each is at most the truth. Only the second sees a queue on one CPU while others idle. */
	return fmax(evidence->excess_threads / evidence->looks,
		    RATE(PRESSURE_CPU, "some", 0) / 1e6);
}

static void assess_cpus(const struct evidence *evidence, struct checklist *list)
{
	const unsigned int kernel = 1 << CPU_SYSTEM | 1 << CPU_IRQ | 1 << CPU_SOFTIRQ;
	const unsigned int busy = kernel | 1 << CPU_USER | 1 << CPU_NICE;
	struct resource *cpu = checklist__add(list, "cpu", NULL);
	double busiest = NAN, idlest = NAN, count = 0;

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
	ADD_FIGURE(cpu, SATURATION, "threads_waiting", UNIT_COUNT, threads_waiting(evidence),
		   evidence->untraced, QUEUED_ON_AVERAGE);
	ADD_FIGURE(cpu, SATURATION, "p99_wait", UNIT_SECONDS,
		   evidence->untraced ? NAN : evidence->run_queue_p99_seconds, evidence->untraced);
	ADD_FIGURE(cpu, SATURATION, "untimed_waits", UNIT_COUNT, evidence->untimed_waits,
		   .is_left_out = evidence->untimed_waits == 0);
	ADD_FIGURE(cpu, SATURATION, "stolen", UNIT_RATIO,
		   cpu_share(evidence, "cpu", 1 << CPU_STEAL), .flag_from = STALLED_SHARE);
	assess__pressure(evidence, cpu, PRESSURE_CPU, 0);
	ADD_FIGURE(cpu, ERRORS, "errors", UNIT_COUNT, NAN, "only in the kernel's log");
	cpu->next = "tstates 5 1";
	if (busiest >= BUSY_SHARE || resource__is_flagged(cpu))
		cpu->top[0] = top__processes(evidence, list, NULL, USAGE_CPU_SECONDS);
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
	assess__pressure(evidence, memory, PRESSURE_MEMORY, STALLED_SHARE);
	ADD_FIGURE(memory, ERRORS, "oom_kills", UNIT_COUNT, GROWTH(PROC_VMSTAT, "oom_kill", 0),
		   .flag_from = ANY);
	memory->next = GROWTH(PROC_VMSTAT, "oom_kill", 0) > 0 ? "dmesg | grep -i 'killed process'"
							      : "tstates 5 1";
	if (used >= BUSY_SHARE || resource__is_flagged(memory)) {
		memory->top[0] = top__processes(evidence, list, NULL, USAGE_RESIDENT_BYTES);
		memory->top[1] = top__processes(evidence, list, NULL, USAGE_MAJOR_FAULTS);
	}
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
		   evidence->log_err ? NAN : (double)(errors->count - first), unknown,
		   .gauge = "logged_recently");
	for (size_t i = errors->count - MIN(errors->count - first, MAX_MESSAGES); i < errors->count;
	     i++)
		VEC_PUSH(&log->messages, pool__string(&list->strings, errors->items[i].text));
	log->next = "dmesg -l emerg,alert,crit,err";
}

void assess__all(const struct evidence *evidence, struct checklist *list)
{
	assess_cpus(evidence, list);
	assess_memory(evidence, list);
	assess__storage(evidence, list);
	assess__network(evidence, list);
	assess_kernel_log(evidence, list);
	if (evidence->cgroup)
		assess__cgroup(evidence, list);
	assess__services(evidence, list);
}

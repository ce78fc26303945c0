#include "libtrace/kern/sampler.h"

#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/sys/cpus.h"

#define HOTPLUG_CHECK_NS (250 * NSEC_PER_MSEC)
/* The kernel's timer does not fire faster. */
#define MIN_PERIOD_NS 10000

struct cpu_event {
	int fd;
	uint64_t enabled_ns; /* stops advancing once its CPU has been offline */
};

struct sampler {
	struct session *session;
	const struct bpf_program *program;
	const struct sampler_options *options;
	struct cpu_event *events;
	int cpu_count;
	bool has_warned;
};

uint64_t sampler_options__period_ns(const struct sampler_options *options)
{
	return options->period ? (uint64_t)options->period : NSEC_PER_SEC / options->frequency_hz;
}

/* -ENODEV for a CPU that is offline. */
static int open_event(struct sampler *sampler, int cpu)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = sampler_options__period_ns(sampler->options),
		.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED,
		.disabled = true,
	};
	OWNED_FD int fd =
		(int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(sampler->program)) ||
	    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
		return -errno;
	sampler->events[cpu] = (struct cpu_event){ .fd = TAKE_FD(fd) };
	return 0;
}

static bool is_wanted(const struct sampler *sampler, int cpu)
{
	return sampler->options->cpu == SAMPLER_ALL_CPUS || sampler->options->cpu == cpu;
}

static bool is_running(struct cpu_event *event)
{
	struct {
		uint64_t count, enabled_ns;
	} reading;

	if (event->fd < 0 || read(event->fd, &reading, sizeof(reading)) != sizeof(reading) ||
	    reading.enabled_ns == event->enabled_ns)
		return false;
	event->enabled_ns = reading.enabled_ns;
	return true;
}

/* The kernel leaves a CPU's events off after it has been offline. */
static int follow_hotplug(void *context)
{
	struct sampler *sampler = context;

	for (int cpu = 0; cpu < sampler->cpu_count; cpu++) {
		if (!is_wanted(sampler, cpu) || is_running(&sampler->events[cpu]))
			continue;
		owned__close(&sampler->events[cpu].fd);
		if (open_event(sampler, cpu) == 0 && !sampler->has_warned) {
			log_warn(
				"CPU %d came online during the trace; up to half a second of its samples is missing",
				cpu);
			sampler->has_warned = true;
		}
	}
	return 0;
}

/* Past the limit the kernel drops samples without a word. */
static int check_rate(const struct sampler_options *options)
{
	uint64_t limit_hz = MIN(cpus__max_sample_rate_hz(), NSEC_PER_SEC / MIN_PERIOD_NS);

	if (sampler_options__period_ns(options) >= NSEC_PER_SEC / MAX(limit_hz, 1))
		return 0;
	return log_error(-ERANGE,
			 "the kernel allows %" PRIu64
			 " samples a second (kernel.perf_event_max_sample_rate); ask for fewer",
			 limit_hz);
}

static int on_attached(void *context)
{
	struct sampler *sampler = context;
	int opened = 0, err = check_rate(sampler->options);

	if (err)
		return err;
	for (int cpu = 0; cpu < sampler->cpu_count; cpu++) {
		err = is_wanted(sampler, cpu) ? open_event(sampler, cpu) : -ENODEV;
		if (err && err != -ENODEV)
			return privileges__explain(err, "open perf events")
				       ? err
				       : log_errno(err, "cannot sample CPU %d", cpu);
		opened += !err;
	}
	if (!opened)
		return log_error(-ENODEV, "CPU %" PRId64 " is not online; see lscpu",
				 sampler->options->cpu);
	return session__every(sampler->session, HOTPLUG_CHECK_NS, follow_hotplug, sampler);
}

static int on_stopped(void *context)
{
	struct sampler *sampler = context;

	for (int cpu = 0; cpu < sampler->cpu_count; cpu++)
		owned__close(&sampler->events[cpu].fd);
	return 0;
}

struct sampler *sampler__new(struct session *session, const struct bpf_program *program,
			     const struct sampler_options *options)
{
	static const struct session_hooks hooks = { .attached = on_attached,
						    .stopped = on_stopped };
	struct sampler *sampler = MEM_NEW(struct sampler);

	*sampler = (struct sampler){ .session = session, .program = program, .options = options };
	sampler->cpu_count = cpus__limit(CPUS_POSSIBLE_PATH);
	sampler->events = mem__alloc(sampler->cpu_count, sizeof(*sampler->events));
	for (int cpu = 0; cpu < sampler->cpu_count; cpu++)
		sampler->events[cpu].fd = -1;
	session__hook(session, &hooks, sampler);
	return sampler;
}

void sampler__free(struct sampler *sampler)
{
	if (!sampler)
		return;
	on_stopped(sampler);
	free(sampler->events);
	free(sampler);
}

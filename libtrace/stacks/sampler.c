#include "libtrace/stacks/sampler.h"

#include <inttypes.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/sys/cpus.h"

#define MAX_SPREAD_NS (10 * NSEC_PER_MSEC)
#define HOTPLUG_CHECK_NS (250 * NSEC_PER_MSEC)
/* The kernel's timer does not fire faster. */
#define MIN_PERIOD_NS 10000

/* Throttling for less than this share of one CPU's time is within the noise of sampling. */
#define NEGLIGIBLE_PERCENT 1

/* PERF_RECORD_THROTTLE and PERF_RECORD_UNTHROTTLE, with the task that was running. */
struct notice {
	struct perf_event_header header;
	uint64_t time_ns, id, stream_id;
	uint32_t tgid, tid;
};

struct cpu_event {
	int fd;
	uint64_t enabled_ns;		      /* stops advancing once its CPU has been offline */
	struct perf_event_mmap_page *notices; /* the event's ring, or NULL */
	uint64_t notices_read;		      /* bytes */
};

struct sampler {
	struct session *session;
	const struct bpf_program *program;
	struct sampler_options options;
	struct cpu_event *events;
	int cpu_count;
	bool has_warned;
	uint64_t start_ns;
	uint64_t throttled_ns; /* summed over the CPUs */
};

struct sampler_options sampler_options__settle(const struct sampler_options *options)
{
	struct sampler_options settled = *options;

	if (!settled.counter.name[0])
		settled.counter = cpu_clock_counter;
	if (settled.period || settled.frequency_hz)
		return settled;
	/* Software events come in bursts, which the kernel's search for a frequency misjudges. */
	if (counter__is_hardware(&settled.counter) || counter__is_clock(&settled.counter))
		settled.frequency_hz = SAMPLER_DEFAULT_HZ;
	else
		settled.period = 1;
	return settled;
}

uint64_t sampler_options__period_ns(const struct sampler_options *options)
{
	if (options->period)
		return (uint64_t)options->period;
	return NSEC_PER_SEC / (options->frequency_hz ?: SAMPLER_DEFAULT_HZ);
}

static struct perf_event_attr make_attributes(const struct sampler_options *options)
{
	struct perf_event_attr attributes = counter__attributes(&options->counter);

	attributes.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
	attributes.sample_type |= PERF_SAMPLE_TID;
	attributes.sample_id_all = true;
	if (counter__is_clock(&options->counter)) {
		attributes.sample_period = sampler_options__period_ns(options);
	} else if (options->period) {
		attributes.sample_period = options->period;
	} else {
		attributes.freq = true;
		attributes.sample_freq = options->frequency_hz;
	}
	return attributes;
}

static size_t notices_size(void)
{
	return 2 * sysconf(_SC_PAGESIZE);
}

/* The program keeps samples out of the ring, so only notices of throttling ever enter it. */
static struct perf_event_mmap_page *map_notices(int fd)
{
	void *ring = mmap(NULL, notices_size(), PROT_READ, MAP_SHARED, fd, 0);

	return ring == MAP_FAILED ? NULL : ring;
}

static struct notice notice_at(const struct perf_event_mmap_page *ring, uint64_t position)
{
	size_t size = notices_size() / 2;
	struct notice notice;

	for (size_t i = 0; i < sizeof(notice); i++)
		((char *)&notice)[i] = ((const char *)ring)[size + (position + i) % size];
	return notice;
}

/*
 * The kernel overwrites the ring, so the latest notices stand for all since the last call. A CPU
 * that idles without ticks is throttled now and then at any rate, which loses only idle samples.
 */
static void add_throttled_time(struct sampler *sampler, struct cpu_event *event)
{
	if (!event->notices)
		return;

	uint64_t head = __atomic_load_n(&event->notices->data_head, __ATOMIC_ACQUIRE);
	uint64_t count = (head - event->notices_read) / sizeof(struct notice);
	uint64_t seen = MIN(count, notices_size() / 4 / sizeof(struct notice)), sum_ns = 0;
	bool wants_idle = session__options(sampler->session)->targets.include_idle;

	for (uint64_t at = head - seen * sizeof(struct notice); at < head;
	     at += sizeof(struct notice)) {
		struct notice start = notice_at(event->notices, at - sizeof(struct notice));
		struct notice end = notice_at(event->notices, at);

		if (start.header.type == PERF_RECORD_THROTTLE &&
		    end.header.type == PERF_RECORD_UNTHROTTLE && end.time_ns > start.time_ns &&
		    (wants_idle || start.tid))
			sum_ns += end.time_ns - start.time_ns;
	}
	sampler->throttled_ns += seen ? sum_ns * count / seen : 0;
	event->notices_read = head;
}

static void close_event(struct sampler *sampler, struct cpu_event *event)
{
	add_throttled_time(sampler, event);
	if (event->notices)
		munmap(TAKE_PTR(event->notices), notices_size());
	owned__close(&event->fd);
}

/* -ENODEV for a CPU that is offline, and -EBUSY if all its counters are taken. */
static int open_event(struct sampler *sampler, int cpu)
{
	struct perf_event_attr attributes = make_attributes(&sampler->options);
	struct cpu_event *event = &sampler->events[cpu];
	uint64_t reading[2];

	*event = (struct cpu_event){ .fd = -1 };

	OWNED_FD int fd = counter__open(&attributes, cpu);

	if (fd < 0)
		return fd;
	if (ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(sampler->program)) ||
	    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
		return -errno;
	if (read(fd, reading, sizeof(reading)) == 0)
		return -EBUSY;
	event->notices = map_notices(fd);
	event->fd = TAKE_FD(fd);
	return 0;
}

static bool is_wanted(const struct sampler *sampler, int cpu)
{
	return sampler->options.cpu == SAMPLER_ALL_CPUS || sampler->options.cpu == cpu;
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
		add_throttled_time(sampler, &sampler->events[cpu]);
		if (!is_wanted(sampler, cpu) || is_running(&sampler->events[cpu]))
			continue;
		close_event(sampler, &sampler->events[cpu]);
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

	if (options->period && !counter__is_clock(&options->counter))
		return 0;
	if (sampler_options__period_ns(options) >= NSEC_PER_SEC / MAX(limit_hz, 1))
		return 0;
	return log_error(-ERANGE,
			 "the kernel allows %" PRIu64
			 " samples a second (kernel.perf_event_max_sample_rate); ask for fewer",
			 limit_hz);
}

static int explain(int err, const char *name, int cpu)
{
	if (counter__is_missing(err))
		return log_error(err, "this host cannot sample %s; --list-events shows what it can",
				 name);
	if (err == -EBUSY)
		return log_error(err, "CPU %d has no counter free for %s; stop other profilers",
				 cpu, name);
	if (privileges__explain_perf(err, "open perf events"))
		return err;
	return log_errno(err, "cannot sample CPU %d", cpu);
}

/*
 * Timers that start together fire together. One CPU's interrupt then holds up a client just before
 * another's looks at its server, which is found idle far more often than it is.
 */
static void stagger(const struct sampler *sampler)
{
	uint64_t spread_ns = MIN(sampler_options__period_ns(&sampler->options), MAX_SPREAD_NS);

	if (counter__is_clock(&sampler->options.counter))
		usleep(spread_ns / (uint64_t)sampler->cpu_count / NSEC_PER_USEC);
}

static int on_attached(void *context)
{
	struct sampler *sampler = context;
	int opened = 0, err = check_rate(&sampler->options);

	if (err)
		return err;
	for (int cpu = 0; cpu < sampler->cpu_count; cpu++) {
		err = is_wanted(sampler, cpu) ? open_event(sampler, cpu) : -ENODEV;
		if (err && err != -ENODEV)
			return explain(err, sampler->options.counter.name, cpu);
		opened += !err;
		if (!err && cpu + 1 < sampler->cpu_count)
			stagger(sampler);
	}
	if (!opened)
		return log_error(-ENODEV, "CPU %" PRId64 " is not online; see lscpu",
				 sampler->options.cpu);
	if (make_attributes(&sampler->options).freq &&
	    !counter__is_hardware(&sampler->options.counter))
		log_warn("%s comes in bursts, so with -F its totals can be off twofold; use -c",
			 sampler->options.counter.name);
	sampler->start_ns = clock__monotonic_ns();
	session__every(sampler->session, HOTPLUG_CHECK_NS, follow_hotplug, sampler);
	return 0;
}

static void close_events(struct sampler *sampler)
{
	for (int cpu = 0; cpu < sampler->cpu_count; cpu++)
		close_event(sampler, &sampler->events[cpu]);
}

static int on_stopped(void *context)
{
	struct sampler *sampler = context;

	close_events(sampler);
	if (sampler->throttled_ns <=
	    (clock__monotonic_ns() - sampler->start_ns) / 100 * NEGLIGIBLE_PERCENT)
		return 0;
	log_warn("the kernel throttled %s for %.3g s, summed over the CPUs, so its totals are too "
		 "low; sample well under %" PRIu64
		 " times a second (kernel.perf_event_max_sample_rate)",
		 sampler->options.counter.name, (double)sampler->throttled_ns / NSEC_PER_SEC,
		 cpus__max_sample_rate_hz());
	return 0;
}

static void free_sampler(void *context)
{
	struct sampler *sampler = context;

	close_events(sampler);
	free(sampler->events);
	free(sampler);
}

void sampler__new(struct session *session, const struct bpf_program *program,
		  const struct sampler_options *options)
{
	static const struct part part = { .attached = on_attached,
					  .stopped = on_stopped,
					  .free = free_sampler };
	struct sampler *sampler = MEM_NEW(struct sampler);

	*sampler = (struct sampler){ .session = session,
				     .program = program,
				     .options = sampler_options__settle(options) };
	sampler->cpu_count = cpus__limit(CPUS_POSSIBLE_PATH);
	sampler->events = mem__alloc(sampler->cpu_count, sizeof(*sampler->events));
	for (int cpu = 0; cpu < sampler->cpu_count; cpu++)
		sampler->events[cpu].fd = -1;
	session__own(session, &part, sampler);
}

#include "libtrace/stacks/counters.h"

#include <sched.h>
#include <string.h>
#include <sys/syscall.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/kern/privileges.h"

#define HEX_DIGITS "0123456789abcdefABCDEF"
#define RAW_MAX_DIGITS 16
#define TRIAL_PERIOD 1000000

#define SOFTWARE(event) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##event
#define HARDWARE(event) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##event
#define CACHE_READ(cache, result)                                                                  \
	PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_READ << 8 |       \
				    PERF_COUNT_HW_CACHE_RESULT_##result << 16

static const struct known_counter {
	const char *name, *alias;
	uint32_t type;
	uint64_t config;
} known[] = {
	{ "cpu-clock", NULL, SOFTWARE(CPU_CLOCK) },
	{ "page-faults", "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES) },
	{ "instructions", NULL, HARDWARE(INSTRUCTIONS) },
	{ "stalled-cycles-frontend", NULL, HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", NULL, HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", NULL, HARDWARE(BRANCH_MISSES) },
	{ "cache-references", NULL, HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", NULL, HARDWARE(CACHE_MISSES) },
	{ "L1-dcache-loads", NULL, CACHE_READ(L1D, ACCESS) },
	{ "L1-dcache-load-misses", NULL, CACHE_READ(L1D, MISS) },
	{ "L1-icache-load-misses", NULL, CACHE_READ(L1I, MISS) },
	{ "LLC-loads", NULL, CACHE_READ(LL, ACCESS) },
	{ "LLC-load-misses", NULL, CACHE_READ(LL, MISS) },
	{ "dTLB-load-misses", NULL, CACHE_READ(DTLB, MISS) },
	{ "iTLB-load-misses", NULL, CACHE_READ(ITLB, MISS) },
};

const struct counter cpu_clock_counter = { .name = "cpu-clock",
					   .type = PERF_TYPE_SOFTWARE,
					   .config = PERF_COUNT_SW_CPU_CLOCK };

static bool look_up(const char *name, struct counter *counter)
{
	size_t digits = name[0] == 'r' ? strspn(name + 1, HEX_DIGITS) : 0;

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		if (strcmp(name, known[i].name) != 0 &&
		    strcmp(name, known[i].alias ?: known[i].name) != 0)
			continue;
		counter->type = known[i].type;
		counter->config = known[i].config;
		return true;
	}
	if (!digits || digits > RAW_MAX_DIGITS || name[1 + digits])
		return false;
	counter->type = PERF_TYPE_RAW;
	counter->config = strtoull(name + 1, NULL, 16);
	return true;
}

int counter__parse(const char *text, struct counter *ret_counter)
{
	struct counter counter = { .kernel_only = text__ends_with(text, ":k"),
				   .user_only = text__ends_with(text, ":u") };
	OWNED_MEM char *name = mem__strdup(text);

	if (counter.kernel_only || counter.user_only)
		name[strlen(name) - strlen(":k")] = '\0';
	if (!look_up(name, &counter))
		return -EINVAL;
	/* These happen in the kernel only, so they would never fire. */
	if (counter.user_only && counter.type == PERF_TYPE_SOFTWARE &&
	    (counter.config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
	     counter.config == PERF_COUNT_SW_CPU_MIGRATIONS))
		return -EINVAL;
	snprintf(counter.name, sizeof(counter.name), "%s", text);
	*ret_counter = counter;
	return 0;
}

const char *counter__set(const struct cli_option *row, const char *value)
{
	if (counter__parse(value, row->dest))
		return "an event from --list-events, or rNNN, with perhaps :k or :u after it (no :u for the scheduler's)";
	return NULL;
}

const char *counter__set_pair(const struct cli_option *row, const char *value)
{
	OWNED_MEM char *first = mem__strdup(value ?: "cycles/instructions");
	struct counter *pair = row->dest;
	char *second = first;

	strsep(&second, "/");
	if (!second || counter__parse(first, &pair[0]) || counter__parse(second, &pair[1]))
		return "two events from --list-events, such as cache-misses/instructions";
	return NULL;
}

bool counter__is_clock(const struct counter *counter)
{
	return counter->type == PERF_TYPE_SOFTWARE && counter->config == PERF_COUNT_SW_CPU_CLOCK;
}

bool counter__is_hardware(const struct counter *counter)
{
	return counter->type != PERF_TYPE_SOFTWARE;
}

struct perf_event_attr counter__attributes(const struct counter *counter)
{
	return (struct perf_event_attr){
		.type = counter->type,
		.size = sizeof(struct perf_event_attr),
		.config = counter->config,
		.disabled = true,
		.exclude_user = counter->kernel_only,
		.exclude_kernel = counter->user_only,
		/* Otherwise it would take turns with other users' events, and miss a share. */
		.pinned = counter__is_hardware(counter),
	};
}

int counter__open(const struct perf_event_attr *attributes, int cpu)
{
	long fd = syscall(SYS_perf_event_open, attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : (int)fd;
}

bool counter__is_missing(int err)
{
	return err == -ENOENT || err == -EOPNOTSUPP || err == -EINVAL || err == -ENXIO;
}

int counters__list(FILE *out)
{
	bool has_hardware = false;

	for (size_t i = 0; i < ARRAY_SIZE(known); i++) {
		struct counter counter = { .type = known[i].type, .config = known[i].config };
		struct perf_event_attr attributes = counter__attributes(&counter);

		attributes.sample_period = TRIAL_PERIOD;

		OWNED_FD int fd = counter__open(&attributes, MAX(sched_getcpu(), 0));

		if (counter__is_missing(fd))
			continue;
		if (fd < 0)
			return privileges__explain_perf(fd, "open perf events")
				       ? fd
				       : log_errno(fd, "cannot try %s", known[i].name);
		has_hardware |= counter__is_hardware(&counter);
		fprintf(out, "%-25s %s\n", known[i].name,
			counter__is_hardware(&counter) ? "hardware" : "software");
	}
	if (has_hardware)
		fprintf(out, "%-25s hardware, by the code in the processor's manual\n", "rNNN");
	else
		log_note("this host has no hardware counters, as is usual in a virtual machine");
	return fflush(out) && errno != EPIPE ? log_errno(-errno, "cannot write the list") : 0;
}

/* Each service's use of the resources, and its waits for them. */
#include <math.h>
#include <string.h>

#include "libtrace/use/assess_internal.h"
#include "libtrace/use/top.h"

/* Below this share of a CPU, or of time spent waiting, a service is idle or does not wait. */
#define NOTABLE_SHARE 0.01

enum service_measure {
	CPUS = USAGE_CPU_SECONDS,
	MAJOR_FAULTS = USAGE_MAJOR_FAULTS,
	ANONYMOUS = USAGE_RESIDENT_BYTES,
	DISK_BYTES = USAGE_DISK_BYTES,
	THREADS_WAITING = USAGE_KINDS,
	CPU_STALLED,
	MEMORY_STALLED = CPU_STALLED + STALL_MEMORY,
	IO_STALLED = CPU_STALLED + STALL_IO,
	SERVICE_MEASURES,
};

struct service {
	const char *name;
	const char *path; /* of one of its cgroups: the one that stalled most; NULL if it ended */
	double most_stalled;
	double values[SERVICE_MEASURES]; /* NaN if unknown */
};

static struct service *service_named(struct table *services, struct checklist *list,
				     const char *name)
{
	const char *kept = pool__string(&list->strings, name);
	bool is_new;
	struct service *service = table__insert(services, &kept, &is_new);

	for (size_t i = 0; is_new && i < SERVICE_MEASURES; i++)
		service->values[i] = NAN;
	service->name = kept;
	return service;
}

static void add_known(double *sum, double value)
{
	if (!isnan(value))
		*sum = fmax(*sum, 0) + fmax(value, 0);
}

/*
 * NaN if its cgroup does not say. A sum over processes is second best: it lacks children that
 * nobody waited for, and gives a supervisor those of other services.
 */
static double counted_cpus(const struct evidence *evidence, const struct service_part *now)
{
	const struct service_part *then = table__find(&evidence->before.services.parts, &now->key);
	double seconds = then ? now->cpu_seconds - then->cpu_seconds : NAN;

	return seconds >= 0 ? seconds / evidence__seconds(evidence) : NAN;
}

/* Shares of time do not add up, so a service with several cgroups gets the largest. */
static void add_part(struct service *service, const struct service_part *now,
		     const struct service_part *then, double seconds)
{
	add_known(&service->values[ANONYMOUS], now->anonymous_bytes);
	service->path = service->path ?: now->path;
	for (enum stall stall = 0; then && stall < STALLS; stall++) {
		double share = (now->stall_seconds[stall] - then->stall_seconds[stall]) / seconds;
		double *largest = &service->values[CPU_STALLED + stall];

		if (share >= 0)
			*largest = fmax(*largest, fmin(share, 1));
		if (share > service->most_stalled) {
			service->most_stalled = share;
			service->path = now->path;
		}
	}
}

static int busiest_first(const void *a, const void *b)
{
	const struct service *one = a, *other = b;
	double more = fmax(other->values[CPUS], 0) - fmax(one->values[CPUS], 0);

	return (more > 0) - (more < 0) ?: strcmp(one->name, other->name);
}

/* From a name in the checklist's pool to a struct service. */
static struct table sum_services(const struct evidence *evidence, struct checklist *list)
{
	static const enum usage_kind rates[] = { USAGE_CPU_SECONDS, USAGE_MAJOR_FAULTS,
						 USAGE_DISK_BYTES };
	const struct service_sample *after = &evidence->after.services;
	struct table services = TABLE_OF(const char *, struct service);

	TABLE_FOR_EACH(&after->parts, i) {
		const struct service_part *part = table__value(&after->parts, i);
		struct service *service = service_named(&services, list, part->service);

		add_part(service, part, table__find(&evidence->before.services.parts, &part->key),
			 evidence__seconds(evidence));
		add_known(&service->values[CPUS], counted_cpus(evidence, part));
	}
	for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
		OWNED_VEC struct users users = users__of(evidence, rates[i]);

		VEC_FOR_EACH(&users, user) {
			const struct service_part *part = service_sample__find(after, user->tgid);

			if (part &&
			    (rates[i] != USAGE_CPU_SECONDS || isnan(counted_cpus(evidence, part))))
				add_known(&service_named(&services, list, part->service)
						   ->values[rates[i]],
					  user->value);
		}
	}
	VEC_FOR_EACH(&evidence->service_waits, waits)
		add_known(&service_named(&services, list, waits->service)->values[THREADS_WAITING],
			  waits->seconds / evidence->traced_seconds);
	table__sort(&services, busiest_first);
	return services;
}

static struct top_users top_services(const struct table *services, enum service_measure measure)
{
	static const struct top_users empty_lists[SERVICE_MEASURES] = {
		[CPUS] = { "cpu", .unit = UNIT_RATIO },
		[ANONYMOUS] = { "anonymous", .unit = UNIT_BYTES },
		[DISK_BYTES] = { "io_on_any_disk", .unit = UNIT_BYTES_PER_SECOND },
		[THREADS_WAITING] = { "threads_waiting", .unit = UNIT_COUNT },
		[CPU_STALLED... IO_STALLED] = { "stalled", .unit = UNIT_RATIO },
	};
	struct top_users top = empty_lists[measure];

	TABLE_FOR_EACH(services, i) {
		const struct service *service = table__value(services, i);

		if (measure < THREADS_WAITING || service->values[measure] >= NOTABLE_SHARE)
			top__offer(&top, (struct user){ .service = service->name,
							.value = service->values[measure] });
	}
	return top;
}

static bool is_kind(const struct resource *resource, const char *kind)
{
	return strcmp(resource->kind, kind) == 0;
}

/* Beside each list of the host's top processes. */
static void name_services(const struct evidence *evidence, const struct table *services,
			  struct resource *resource)
{
	struct top_users *top = resource->top_services;
	bool has_users = resource->top[0].measure;

	if (is_kind(resource, "cpu") && has_users) {
		top[0] = top_services(services, CPUS);
		top[1] = top_services(services, evidence->service_waits.count ? THREADS_WAITING
									      : CPU_STALLED);
	} else if (is_kind(resource, "memory") && has_users) {
		top[0] = top_services(services, ANONYMOUS);
		top[1] = top_services(services, MEMORY_STALLED);
	} else if (is_kind(resource, "disk") && has_users) {
		top[0] = top_services(services, DISK_BYTES);
	} else if (is_kind(resource, "io")) {
		/* A service behind a limit stalls while its disk is idle, and the host nearly so.
		 */
		top[0] = top_services(services, IO_STALLED);
		if (top[0].users[0].value < STALLED_SHARE)
			top[0].count = 0;
	}
}

static void add_service(const struct evidence *evidence, struct checklist *list,
			const struct service *service)
{
	static const char no_pressure[] = "no PSI for it";
	struct resource *row = checklist__add(list, "service", service->name);
	const double *values = service->values;
	const char *ended = service->path ? NULL : "it ended";

	labels__add(&row->labels, &list->strings, "service", service->name);
	ADD_FIGURE(row, UTILIZATION, "cpus_used", UNIT_COUNT, values[CPUS], ended);
	ADD_FIGURE(row, UTILIZATION, "anonymous", UNIT_BYTES, values[ANONYMOUS], ended);
	ADD_FIGURE(row, UTILIZATION, "io", UNIT_BYTES_PER_SECOND, values[DISK_BYTES],
		   ended ?: "needs root");
	ADD_FIGURE(row, SATURATION, "threads_waiting", UNIT_COUNT,
		   evidence->untraced ? NAN : fmax(values[THREADS_WAITING], 0), evidence->untraced,
		   QUEUED_ON_AVERAGE);
	ADD_FIGURE(row, SATURATION, "major_faults", UNIT_PER_SECOND, values[MAJOR_FAULTS], ended);
	ADD_FIGURE(row, SATURATION, "cpu_stalled", UNIT_RATIO, values[CPU_STALLED], no_pressure);
	ADD_FIGURE(row, SATURATION, "memory_stalled", UNIT_RATIO, values[MEMORY_STALLED],
		   no_pressure, STALLED_SHARE);
	ADD_FIGURE(row, SATURATION, "io_stalled", UNIT_RATIO, values[IO_STALLED], no_pressure);
	row->is_idle = !(values[CPUS] >= NOTABLE_SHARE || values[DISK_BYTES] > 0 ||
			 values[THREADS_WAITING] >= NOTABLE_SHARE ||
			 service->most_stalled >= NOTABLE_SHARE);
	row->next = service->path && strcmp(service->path, "/") != 0
			    ? checklist__command(list, "usecheck -c ", service->path, " 5")
			    : "tstates 5 1";
}

void assess__services(const struct evidence *evidence, struct checklist *list)
{
	struct table services = sum_services(evidence, list);

	/* One alone would only repeat the host's figures. */
	for (size_t i = 0; services.count > 1 && i < list->resources.count; i++)
		name_services(evidence, &services, &list->resources.items[i]);
	for (size_t i = 0; evidence->per_service && i < services.count; i++)
		add_service(evidence, list, table__value(&services, i));
	table__done(&services);
}

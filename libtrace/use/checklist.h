/* Utilization, saturation and errors for each resource: what usecheck reports. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/pool.h"
#include "libtrace/io/labels.h"
#include "libtrace/use/units.h"

#define MAX_USERS 3

enum aspect {
	UTILIZATION,
	SATURATION,
	ERRORS,
	ASPECTS,
};

struct figure {
	enum aspect aspect;
	const char *name; /* in snake case */
	enum unit unit;
	double value;	     /* NaN when unknown; infinity for a limit that is not set */
	const char *unknown; /* the reason, if it is */
	double flag_from;    /* the least value that is flagged; 0 for none */
	bool is_left_out;    /* it does not apply, and only removes an earlier run's gauge */
	const char *gauge;   /* its name for Prometheus, if that differs */
};

/* A process or a service behind a resource. */
struct user {
	uint32_t tgid;
	const char *comm;    /* untrusted; NULL for a service */
	const char *service; /* NULL if it is not known */
	double value;
	bool with_children; /* the value includes children that ended */
};

/* The largest first. */
struct top_users {
	const char *measure; /* NULL when there is no list */
	enum unit unit;
	size_t count;
	struct user users[MAX_USERS];
};

struct resource {
	const char *kind;
	const char *name;     /* untrusted; NULL if there is only one of its kind */
	const char *next;     /* the command to run if it is flagged */
	bool is_idle;	      /* a device that did nothing */
	const char *limit_of; /* the cgroup whose limit is given; untrusted */
	bool has_own_limit;
	const char *disk;     /* that the limit is on */
	const char *remark;   /* a sentence with no full stop, or NULL; untrusted */
	struct labels labels; /* what tells it from others of its kind and name */
	VEC(struct figure) figures;
	struct top_users top[2], top_services[2];
	VEC(const char *) messages; /* untrusted */
};

/* All zeroes is an empty one. */
struct checklist {
	const char *host;
	uint64_t start_ns, end_ns; /* since the Unix epoch */
	uint64_t lost;		   /* events that tracing missed */
	struct labels labels;	   /* of --label */
	VEC(struct resource) resources;
	struct pool strings;
};

void checklist__done(struct checklist *list);
#define OWNED_CHECKLIST __attribute__((cleanup(checklist__done)))

/* The pointer is good until the next resource is added. */
struct resource *checklist__add(struct checklist *list, const char *kind, const char *name)
	__attribute__((returns_nonnull));

/* Takes the fields of a struct figure, of which those after the value are optional. */
#define ADD_FIGURE(resource, aspect_, name_, unit_, value_, ...)                                   \
	resource__add(resource, (struct figure){ .aspect = (aspect_),                              \
						 .name = (name_),                                  \
						 .unit = (unit_),                                  \
						 .value = (value_),                                \
						 __VA_ARGS__ })
void resource__add(struct resource *resource, struct figure figure);

bool figure__is_flagged(const struct figure *figure);
bool resource__is_flagged(const struct resource *resource);

/* The text is kept in the checklist. */
const char *checklist__printf(struct checklist *list, const char *format, ...) PRINTF_LIKE(2);
/* A command with one word that came from outside, quoted for a shell if it needs that. */
const char *checklist__command(struct checklist *list, const char *start, const char *word,
			       const char *end);

/* Takes what bpf/lib/hist/hist.bpf.h has recorded, an interval at a time, and loses nothing
 * between. */
#pragma once

#include "bpf/abi/hist/hist_store.h"
#include "libtrace/base/table.h"
#include "libtrace/session/session.h"
#include "libtrace/hist/hist.h"

/* How many groups to make room for. */
enum hist_scale {
	HIST_ONE_GROUP,
	HIST_FEW_GROUPS,  /* such as disks */
	HIST_MANY_GROUPS, /* such as threads */
};

struct hist_group {
	char name[HIST_NAME_SIZE]; /* untrusted; empty if the program gave none */
	struct hist hist;
};

/* All zeroes is an empty one. */
struct hist_interval {
	struct table groups;   /* from the program's uint64_t to a struct hist_group */
	uint64_t without_room; /* events that the shared map could not take */
	uint64_t unpaired;     /* events whose start or end was missed */
};

void hist_interval__done(struct hist_interval *interval);
#define OWNED_INTERVAL __attribute__((cleanup(hist_interval__done)))

struct hist_collector;

/*
 * Call it before session__start(), and free it after the session's last use. shared_rows is the
 * room in the shared map, or 0 for what suits the scale.
 */
struct hist_collector *hist_collector__new(struct session *session, const struct bpf_object *object,
					   enum hist_scale scale, uint32_t shared_rows)
	__attribute__((returns_nonnull));
void hist_collector__free(struct hist_collector *collector);
DEFINE_OWNED(hist_collector, hist_collector__free)

/* Fills an empty interval with everything since the last call. Reports its failure. */
int hist_collector__take(struct hist_collector *collector, struct hist_interval *interval);

uint32_t hist_collector__shared_rows(const struct hist_collector *collector);
/* Whether the shared map got fewer rows than that, to fit the memory. */
bool hist_collector__is_short_of_memory(const struct hist_collector *collector);

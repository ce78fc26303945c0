/* A copy of some of the flight recorder's records, in any order and with any of them missing. */
#pragma once

#include <stdint.h>

#include "bpf/abi/path/records.h"
#include "libtrace/base/vec.h"

/* Each is in order of time, for one id: a thread's unless it says otherwise. */
enum excerpt_list {
	LIST_WAITS,
	LIST_BIRTHS, /* the first waits */
	LIST_DETAILS,
	LIST_STACKS,
	LIST_SAMPLES,
	LIST_TURNS, /* of a CPU */
	LIST_CALLS,
	LIST_READS, /* of a socket */
	LIST_WRITES,
	LIST_READS_BY_TOKEN, /* see excerpt__token() */
	LIST_WRITES_BY_TOKEN,
	LIST_READS_BY_PORT, /* a TCP server's, by its client's port */
};

struct excerpt_entry {
	uint64_t list_and_id;
	const struct record *record;
};

/* All zeroes is an empty one. */
struct excerpt {
	VEC(struct record) records;
	VEC(struct excerpt_entry) index;
	/* Calls have no numbers to show a gap, so those from before any were lost are not used. */
	uint64_t calls_since_ns;
};

void excerpt__add(struct excerpt *excerpt, const struct record *record);
/* Call it after the last record is added, and before the look-ups. */
void excerpt__index(struct excerpt *excerpt);
void excerpt__done(struct excerpt *excerpt);

/* Each gives NULL if there is no such record. */
const struct record *excerpt__last_before(const struct excerpt *excerpt, enum excerpt_list list,
					  uint64_t id, uint64_t ns);
const struct record *excerpt__first_from(const struct excerpt *excerpt, enum excerpt_list list,
					 uint64_t id, uint64_t ns);
const struct record *excerpt__at(const struct excerpt *excerpt, enum excerpt_list list, uint64_t id,
				 uint64_t ns);

static inline uint64_t excerpt__token(bool is_tcp, uint32_t token)
{
	return (uint64_t)is_tcp << 32 | token;
}

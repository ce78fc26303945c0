/* How much memory a report will take, estimated from above as its records come. In bytes. */
#pragma once

#include "libtrace/base/table.h"
#include "libtrace/io/outputs.h"

/* For each distinct frame: its name, and then what a format makes of it. */
#define FRAME_NAMING_BYTES 400
#define FRAME_FORMAT_BYTES 300

struct tally_key;

/* All zeroes is one for a format that needs next to nothing. */
struct report_cost {
	size_t per_record, per_frame;
	size_t per_box;	    /* for a frame of a path that a flame graph does not have yet */
	size_t name_copies; /* that stay in memory */
	struct table paths;
};

struct report_cost report_cost__of(const struct outputs *outputs);
/* Forgets the paths. It stays usable. */
void report_cost__done(struct report_cost *cost);

/* What writing one more record takes, once it is named. With no key, its path is new. */
size_t report_cost__add(struct report_cost *cost, const struct tally_key *key, size_t frames,
			size_t name_bytes);

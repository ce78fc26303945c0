/* What the user asks of memleak. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define OLDER_UNSET (-1)

enum leak_order {
	ORDER_BY_GROWTH,
	ORDER_BY_SIZE,
	ORDER_BY_COUNT,
};

struct leak_options {
	int64_t older_ms; /* with OLDER_UNSET, each stack's history decides */
	int64_t min_size, max_size, sample_every;
	const char *object, *prefix; /* of the allocator; may be NULL */
	bool is_exact, wants_resident;

	/* For text. */
	int64_t top;
	enum leak_order order;
	bool shows_blocks, traces;
};

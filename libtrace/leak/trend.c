#include "libtrace/leak/trend.h"

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"

/* Less than one part in this many is no growth. */
#define NOISE_PARTS 20

static uint64_t time_at(const struct timeline *timeline, uint64_t sixths)
{
	return timeline->start_ns + (timeline->now_ns - timeline->start_ns) / 6 * sixths;
}

static size_t censuses_until(const struct timeline *timeline, uint64_t ns)
{
	size_t count = 0;

	while (count < timeline->count && timeline->census_ns[count] <= ns)
		count++;
	return count;
}

static bool has_outgrown(uint64_t bytes, uint64_t before)
{
	return bytes > before + before / NOISE_PARTS;
}

/* As a buffer does that is copied to ever larger blocks, none of which gets old. */
static bool only_rises(const struct holding *holding, const struct timeline *timeline)
{
	size_t half = censuses_until(timeline, time_at(timeline, 3));
	uint64_t later = holding->bytes.all;

	for (size_t i = timeline->count; i--; later = holding->earlier_bytes[i].all) {
		if (holding->earlier_bytes[i].all > later)
			return false;
	}
	return half && holding->earlier_bytes[half - 1].all &&
	       has_outgrown(holding->bytes.all, holding->earlier_bytes[half - 1].all);
}

enum counted_blocks holding__choose_blocks(const struct holding *holding,
					   const struct timeline *timeline)
{
	uint64_t most_freed = 0, sum_freed = 0;

	for (size_t i = 0; i < timeline->count; i++) {
		uint64_t held = holding->earlier_bytes[i].all;
		uint64_t freed = held - MIN(held, holding->surviving_bytes[i]);

		most_freed = MAX(most_freed, freed);
		sum_freed += freed;
	}

	bool is_young = !holding->blocks.old && !holding->has_ended;
	bool is_replaced = holding->first_born_ns > time_at(timeline, 3) &&
			   most_freed >= holding->bytes.all / 2 + !most_freed;

	if (is_young || is_replaced)
		return only_rises(holding, timeline) ? COUNTED_ALL : COUNTED_NONE;

	/* Young blocks will stay as the old have, unless the stack has about as much in flight. */
	uint64_t young = holding->bytes.all - holding->bytes.old;

	return !holding->blocks.old || 2 * sum_freed <= young * timeline->count ? COUNTED_ALL
										: COUNTED_OLD;
}

/* Whether it has reached new heights again and again, and the next is not overdue. */
static bool keeps_rising(const struct holding *holding, const struct timeline *timeline,
			 enum counted_blocks counted)
{
	uint64_t peak = 0, rises = 0, first_ns = 0, last_ns = 0;

	for (size_t i = 0; i <= timeline->count; i++) {
		bool is_now = i == timeline->count;
		uint64_t bytes = amount__counted(
			is_now ? holding->bytes : holding->earlier_bytes[i], counted);

		if (bytes <= peak)
			continue;
		peak = bytes;
		last_ns = is_now ? timeline->now_ns : timeline->census_ns[i];
		first_ns = rises++ ? first_ns : last_ns;
	}
	return rises > 1 && timeline->now_ns - last_ns <= 3 * (last_ns - first_ns) / (rises - 1);
}

double holding__growth(const struct holding *holding, const struct timeline *timeline,
		       enum counted_blocks counted)
{
	size_t early = censuses_until(timeline, time_at(timeline, 4));
	uint64_t bytes = amount__counted(holding->bytes, counted), peak = 0;

	for (size_t i = 0; i < early; i++)
		peak = MAX(peak, amount__counted(holding->earlier_bytes[i], counted));
	if (!early || !has_outgrown(bytes, peak) || !keeps_rising(holding, timeline, counted))
		return 0;
	return (double)(bytes - peak) * NSEC_PER_SEC /
	       (double)(timeline->now_ns - timeline->census_ns[early - 1]);
}

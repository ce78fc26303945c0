#include "libtrace/path/lanes.h"

#include "libtrace/base/macros.h"

void lanes__lay_out(struct recorder_config *config, size_t cpu_bytes)
{
	static const uint32_t eighths[LANE_COUNT] = {
		[LANE_SHORT_WAITS] = 4, [LANE_CALLS] = 2, [LANE_LONG_WAITS] = 1, [LANE_NOTES] = 1
	};
	uint32_t eighth = 1;

	while (16 * sizeof(union slot) * eighth <= cpu_bytes)
		eighth *= 2;
	config->cpu_slots = 0;
	for (int lane = 0; lane < LANE_COUNT; lane++) {
		config->lane_starts[lane] = config->cpu_slots;
		config->lane_masks[lane] = eighths[lane] * eighth - 1;
		config->cpu_slots += eighths[lane] * eighth;
	}
}

static uint64_t written(const struct lanes *lanes, size_t cpu, enum lane lane)
{
	return __atomic_load_n(&lanes->cpus[cpu].written[lane], __ATOMIC_ACQUIRE);
}

static uint64_t oldest(const struct lanes *lanes, size_t cpu, enum lane lane)
{
	uint64_t end = written(lanes, cpu, lane), size = lanes->config.lane_masks[lane] + 1ULL;

	return end - MIN(end, size);
}

/* False for one that is being written, or has been overwritten. */
static bool read_record(const struct lanes *lanes, size_t cpu, enum lane lane, uint64_t position,
			struct record *ret_record)
{
	const struct recorder_config *config = &lanes->config;
	const volatile union slot *slot =
		&lanes->slots[cpu * config->cpu_slots + config->lane_starts[lane] +
			      (position & config->lane_masks[lane])];
	union slot copy;

	for (size_t i = 0; i < ARRAY_SIZE(copy.words); i++)
		copy.words[i] = slot->words[i];
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	*ret_record = copy.record;
	copy.record.seal = 0;
	return copy.record.kind && ret_record->seal == slot__seal(&copy, position) &&
	       position >= oldest(lanes, cpu, lane);
}

static uint64_t wanted_since_ns(const struct lanes *lanes, enum lane lane, uint64_t from_ns)
{
	return lane == LANE_NOTES && lanes->has_early_stacks ? 0 : from_ns;
}

/* Newest first, so that the writer overtakes only the oldest. Returns as lanes__copy() does. */
static uint64_t copy_lane(const struct lanes *lanes, size_t cpu, enum lane lane, uint64_t from_ns,
			  uint64_t *read, struct excerpt *excerpt)
{
	uint64_t position = written(lanes, cpu, lane), first = *read, reached_ns = 0;
	struct record record;

	if (position > first && !read_record(lanes, cpu, lane, position - 1, &record))
		position--; /* it may be whole the next time */
	*read = position;
	while (position-- > first) {
		if (lanes->copy_limit && *read - position > lanes->copy_limit)
			return reached_ns;
		if (!read_record(lanes, cpu, lane, position, &record)) {
			if (position < oldest(lanes, cpu, lane))
				return reached_ns;
			continue;
		}
		excerpt__add(excerpt, &record);
		reached_ns = record.ns;
		if (record.ns < from_ns)
			break;
	}
	return 0;
}

uint64_t lanes__copy(const struct lanes *lanes, uint64_t from_ns, uint64_t *read,
		     struct excerpt *excerpt)
{
	uint64_t whole_since_ns = 0;

	for (size_t i = 0; i < lanes->cpu_count * LANE_COUNT; i++) {
		enum lane lane = i / lanes->cpu_count; /* the quickest to wrap comes first */
		uint64_t none = 0;
		uint64_t ns = copy_lane(lanes, i % lanes->cpu_count, lane,
					wanted_since_ns(lanes, lane, from_ns),
					read ? &read[i] : &none, excerpt);

		if (lane == LANE_CALLS)
			excerpt->calls_since_ns = MAX(excerpt->calls_since_ns, ns);
		whole_since_ns = MAX(whole_since_ns, ns);
	}
	return whole_since_ns;
}

/* It takes in the record before from_ns, as a copy does. */
static uint64_t count_lane(const struct lanes *lanes, size_t cpu, enum lane lane, uint64_t from_ns,
			   uint64_t first)
{
	uint64_t low = MAX(first, oldest(lanes, cpu, lane)), end = written(lanes, cpu, lane);
	struct record record;

	for (uint64_t high = end; low + 1 < high;) {
		uint64_t middle = low + (high - low) / 2;

		if (read_record(lanes, cpu, lane, middle, &record) && record.ns < from_ns)
			low = middle;
		else
			high = middle;
	}
	return end - low;
}

static size_t count_copy(const struct lanes *lanes, uint64_t from_ns, const uint64_t *read)
{
	size_t count = 0;

	for (size_t i = 0; i < lanes->cpu_count * LANE_COUNT; i++) {
		enum lane lane = i / lanes->cpu_count;
		uint64_t more =
			count_lane(lanes, i % lanes->cpu_count, lane,
				   wanted_since_ns(lanes, lane, from_ns), read ? read[i] : 0);

		count += MIN(more, lanes->copy_limit ?: more);
	}
	return count;
}

bool lanes__limit_copy(struct lanes *lanes, uint64_t from_ns, const uint64_t *read,
		       bool (*fits)(size_t records))
{
	lanes->copy_limit = 0;
	while (lanes->copy_limit != 1 && !fits(count_copy(lanes, from_ns, read)))
		lanes->copy_limit = (lanes->copy_limit ?: lanes->config.cpu_slots) / 2;
	return lanes->copy_limit;
}

void lanes__visit(const struct lanes *lanes, enum lane lane,
		  void (*visit)(void *context, const struct record *record), void *context)
{
	struct record record;

	for (size_t cpu = 0; cpu < lanes->cpu_count; cpu++) {
		uint64_t end = written(lanes, cpu, lane);

		for (uint64_t position = oldest(lanes, cpu, lane); position < end; position++) {
			if (read_record(lanes, cpu, lane, position, &record))
				visit(context, &record);
		}
	}
}

uint64_t lanes__reach_ns(const struct lanes *lanes, enum lane lane)
{
	uint64_t reach_ns = 0;

	for (size_t cpu = 0; cpu < lanes->cpu_count; cpu++) {
		uint64_t position = oldest(lanes, cpu, lane), end = written(lanes, cpu, lane);
		struct record first, last;

		if (!position || !read_record(lanes, cpu, lane, end - 2, &last))
			continue;
		while (position < end && !read_record(lanes, cpu, lane, position, &first))
			position++;
		if (position < end && first.ns < last.ns)
			reach_ns = MIN(reach_ns ?: UINT64_MAX, last.ns - first.ns);
	}
	return reach_ns;
}

#include "libtrace/kern/map_memory.h"

#include <errno.h>
#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/sys/memory_budget.h"

/* The kernel's struct htab_elem and struct bucket. */
#define ELEMENT_BYTES 48
#define BUCKET_BYTES 16
/* For the verifier, and then for a small report. */
#define WORKING_BYTES (4LL << 20)
/* An element is rounded up to a power of two, and then user space copies it. */
#define GROWTH_FACTOR 4
#define MIN_GROWING_ENTRIES 1024

static int64_t padded(uint32_t size)
{
	return ((int64_t)size + 7) & ~7LL;
}

static bool is_hash(const struct bpf_map *map)
{
	enum bpf_map_type type = bpf_map__type(map);

	return type == BPF_MAP_TYPE_HASH || type == BPF_MAP_TYPE_LRU_HASH ||
	       type == BPF_MAP_TYPE_PERCPU_HASH || type == BPF_MAP_TYPE_LRU_PERCPU_HASH;
}

static bool grows(const struct bpf_map *map)
{
	return bpf_map__autocreate(map) && is_hash(map) &&
	       bpf_map__map_flags(map) & BPF_F_NO_PREALLOC;
}

static int64_t entry_bytes(const struct bpf_map *map)
{
	enum bpf_map_type type = bpf_map__type(map);
	int64_t bytes = padded(bpf_map__value_size(map));

	if (type == BPF_MAP_TYPE_RINGBUF)
		return 1;
	if (type == BPF_MAP_TYPE_PERCPU_ARRAY || type == BPF_MAP_TYPE_PERCPU_HASH ||
	    type == BPF_MAP_TYPE_LRU_PERCPU_HASH)
		bytes *= MAX(libbpf_num_possible_cpus(), 1);
	return is_hash(map) ? bytes + ELEMENT_BYTES + padded(bpf_map__key_size(map)) : bytes;
}

static int64_t bytes_at_creation(const struct bpf_map *map)
{
	int64_t entries = bpf_map__autocreate(map) ? bpf_map__max_entries(map) : 0, buckets = 1;

	while (is_hash(map) && buckets < entries)
		buckets *= 2;
	return buckets * BUCKET_BYTES + (grows(map) ? 0 : entries * entry_bytes(map));
}

static int64_t sum_over_maps(const struct bpf_object *object,
			     int64_t (*bytes_of)(const struct bpf_map *))
{
	const struct bpf_map *map;
	int64_t sum = 0;

	bpf_object__for_each_map(map, object)
		sum += bytes_of(map);
	return sum;
}

static int64_t growth_bytes(const struct bpf_map *map)
{
	return grows(map) ? GROWTH_FACTOR * entry_bytes(map) * bpf_map__max_entries(map) : 0;
}

/* What then finds no room is counted and reported, as with any full map. */
static void limit_growth(const struct bpf_object *object, double share)
{
	struct bpf_map *map;

	bpf_object__for_each_map(map, object) {
		uint32_t entries = bpf_map__max_entries(map);

		if (!grows(map) || entries <= MIN_GROWING_ENTRIES)
			continue;
		entries = MAX((uint32_t)(entries * share), MIN_GROWING_ENTRIES);
		bpf_map__set_max_entries(map, entries);
		log_debug("memory is short, so %s gets %" PRIu32 " entries", bpf_map__name(map),
			  entries);
	}
}

int map_memory__fit(const struct bpf_object *object)
{
	int64_t needed = sum_over_maps(object, bytes_at_creation) + WORKING_BYTES;
	int64_t growth = sum_over_maps(object, growth_bytes);
	int64_t spare = memory_budget__spare(needed + growth);

	if (growth && spare < needed + growth) {
		limit_growth(object, (double)MAX(spare - needed, 0) / (double)growth);
		needed = sum_over_maps(object, bytes_at_creation) + WORKING_BYTES;
	}
	if (spare >= needed)
		return 0;
	return log_error(-ENOMEM,
			 "too little memory to start: it takes %" PRId64 " MiB, and %s has %" PRId64
			 " MiB free; run the tool where there is more",
			 ((needed + (int64_t)MEMORY_MARGIN_BYTES) >> 20) + 1,
			 memory_budget__tightest(),
			 MAX(spare + (int64_t)MEMORY_MARGIN_BYTES, 0) >> 20);
}

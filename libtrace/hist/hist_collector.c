#include "libtrace/hist/hist_collector.h"

#include <bpf/bpf.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"
#include "libtrace/sys/cpus.h"
#include "libtrace/sys/memory_budget.h"

#define BATCH_ROWS 256
#define WRITER_POLL_US 100
#define WRITER_WAIT_NS NSEC_PER_SEC

static const struct {
	uint32_t rows_per_cpu;
	uint32_t shared_rows_on_demand, shared_rows_preallocated;
} sizes[] = {
	/* Only a nested program, or a CPU that was plugged in late, needs the shared map here. */
	[HIST_ONE_GROUP] = { 64, HIST_SIDES *HIST_ROWS, HIST_SIDES *HIST_ROWS },
	[HIST_FEW_GROUPS] = { 128, 32768, 8192 },
	[HIST_MANY_GROUPS] = { 128, 131072, 65536 },
};

struct hist_collector {
	struct hist_bpf bpf;
	uint32_t cpu_count, cpus_with_rows; /* the others have only the shared rows */
	uint32_t rows_per_cpu, shared_rows;
	volatile struct hist_cpu *cpus;
	struct hist_row *cpu_rows;
	uint64_t without_room, unpaired; /* as of the last interval */
};

static size_t cpus_size(const struct hist_collector *collector)
{
	return collector->cpu_count * sizeof(struct hist_cpu);
}

static size_t cpu_row_count(const struct hist_collector *collector)
{
	return (size_t)collector->cpus_with_rows * HIST_SIDES * collector->rows_per_cpu;
}

static void *map_array(const struct bpf_map *map, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, bpf_map__fd(map), 0);

	return memory == MAP_FAILED ? NULL : memory;
}

static int on_loaded(void *context)
{
	struct hist_collector *collector = context;

	collector->cpus = map_array(collector->bpf.cpus, cpus_size(collector));
	collector->cpu_rows = map_array(collector->bpf.cpu_rows,
					cpu_row_count(collector) * sizeof(struct hist_row));
	if (!collector->cpus || !collector->cpu_rows)
		return log_errno(-errno, "cannot map the histograms");
	return 0;
}

static void release(void *self)
{
	struct hist_collector *collector = self;

	if (collector->cpus)
		munmap((void *)collector->cpus, cpus_size(collector));
	if (collector->cpu_rows)
		munmap(collector->cpu_rows, cpu_row_count(collector) * sizeof(struct hist_row));
	free(collector);
}

static uint32_t size_shared_map(struct bpf_map *map, enum hist_scale scale, uint32_t rows)
{
	/* A map that grows under the scheduler's locks is safe only with BPF's own allocator. */
	bool on_demand = scale != HIST_ONE_GROUP && features__has_function("bpf_mem_cache_alloc");

	if (on_demand)
		bpf_map__set_map_flags(map, BPF_F_NO_PREALLOC);
	if (!rows)
		rows = on_demand ? sizes[scale].shared_rows_on_demand
				 : sizes[scale].shared_rows_preallocated;
	bpf_map__set_max_entries(map, rows);
	return rows;
}

struct hist_collector *hist_collector__new(struct session *session, struct hist_bpf bpf,
					   enum hist_scale scale, uint32_t shared_rows)
{
	static const struct part part = { .loaded = on_loaded, .free = release };
	struct hist_collector *collector = MEM_NEW(struct hist_collector);
	int cpu_count = libbpf_num_possible_cpus();

	collector->bpf = bpf;
	collector->cpu_count = MAX(cpu_count, 1);
	collector->cpus_with_rows = cpus__expected();
	collector->rows_per_cpu = sizes[scale].rows_per_cpu;
	collector->shared_rows = size_shared_map(bpf.shared, scale, shared_rows);
	*bpf.rows_per_cpu = collector->rows_per_cpu;
	bpf_map__set_max_entries(bpf.cpus, collector->cpu_count);
	bpf_map__set_max_entries(bpf.cpu_rows, (uint32_t)cpu_row_count(collector));
	return session__own(session, &part, collector);
}

void hist_collector__warn_of_loss(const struct hist_collector *collector,
				  const struct hist_interval *interval)
{
	if (interval->without_room &&
	    bpf_map__max_entries(collector->bpf.shared) < collector->shared_rows)
		log_warn(
			"lost %" PRIu64
			" events for lack of room; %s could spare no more memory, so run the tool where there is more, or narrow the target",
			interval->without_room, memory_budget__tightest());
	else if (interval->without_room)
		log_warn("lost %" PRIu64
			 " events for lack of room; raise --hash-storage-size from %" PRIu32,
			 interval->without_room, collector->shared_rows);
	if (interval->unpaired)
		log_warn("lost %" PRIu64 " events whose start or end could not be recorded",
			 interval->unpaired);
}

void hist_interval__done(struct hist_interval *interval)
{
	TABLE_FOR_EACH(&interval->groups, i) {
		struct hist_group *group = table__value(&interval->groups, i);

		hist__done(&group->hist);
		blame__done(&group->blame);
	}
	table__done(&interval->groups);
}

void hist_interval__merge_services(struct hist_interval *interval, struct session *session)
{
	struct table merged = TABLE_OF(struct hist_id, struct hist_group);
	struct table keys = TABLE_OF(void *, uint64_t);
	struct pool names = {};

	TABLE_FOR_EACH(&interval->groups, i) {
		struct hist_id id = *(const struct hist_id *)table__key(&interval->groups, i);
		const struct hist_group *group = table__value(&interval->groups, i);
		const char *name =
			pool__string(&names, session__service_label(session, id.service));
		bool added;
		uint64_t *first_key = table__insert(&keys, &name, &added);

		if (added)
			*first_key = id.service;
		id.service = *first_key;

		struct hist_group *total = table__insert(&merged, &id, NULL);

		hist__merge(&total->hist, &group->hist);
		blame__merge(&total->blame, &group->blame);
		if (group->name[0])
			memcpy(total->name, group->name, sizeof(total->name));
	}
	hist_interval__done(interval);
	interval->groups = merged;
	table__done(&keys);
	pool__done(&names);
}

/* Returns the side that was in use, once no program writes to it. */
static uint32_t change_sides(struct hist_collector *collector)
{
	uint32_t old_side = __atomic_fetch_xor(collector->bpf.side, 1, __ATOMIC_SEQ_CST);
	uint64_t deadline_ns = clock__monotonic_ns() + WRITER_WAIT_NS;

	/* Programs use no memory barrier, so a count of writers can show a moment late. */
	usleep(WRITER_POLL_US);
	for (uint32_t cpu = 0; cpu < collector->cpu_count; cpu++) {
		while (collector->cpus[cpu].writers && clock__monotonic_ns() < deadline_ns)
			usleep(WRITER_POLL_US);
	}
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	return old_side;
}

static void add_row(struct hist_interval *interval, const struct hist_key *key,
		    const struct hist_row *row)
{
	struct hist_group *group = table__insert(
		&interval->groups, &(struct hist_id){ key->group, key->service }, NULL);
	struct hist *hist = &group->hist;

	for (uint32_t column = 0; column < HIST_COLUMNS; column++) {
		uint32_t bucket = (key->row_plus_one - 1) * HIST_COLUMNS + column;

		hist__add_to_bucket(hist, bucket, row->counts[column]);
		/* With the map full, two CPUs can race to raise a maximum, and the lesser win. */
		if (row->counts[column])
			hist->max_ns = MAX(hist->max_ns, hist__bucket_low_ns(bucket));
	}
	hist->sum_ns += row->sum_ns;
	hist->max_ns = MAX(hist->max_ns, row->max_ns);
	if (row->name[0])
		memcpy(group->name, row->name, sizeof(group->name) - 1);
}

static void take_cpu_rows(struct hist_collector *collector, uint32_t side,
			  struct hist_interval *interval)
{
	for (size_t cpu = 0; cpu < collector->cpus_with_rows; cpu++) {
		struct hist_row *row =
			collector->cpu_rows + (cpu * HIST_SIDES + side) * collector->rows_per_cpu;

		for (uint32_t i = 0; i < collector->rows_per_cpu; i++, row++) {
			if (row->key.row_plus_one) {
				add_row(interval, &row->key, row);
				*row = (struct hist_row){};
			}
		}
	}
}

static int take_shared_rows(struct hist_collector *collector, uint32_t side,
			    struct hist_interval *interval)
{
	OWNED_MEM struct hist_key *keys = mem__resize(NULL, BATCH_ROWS, sizeof(*keys));
	OWNED_MEM struct hist_row *rows = mem__resize(NULL, BATCH_ROWS, sizeof(*rows));
	int fd = bpf_map__fd(collector->bpf.shared);
	uint32_t position = 0;

	for (bool more = true; more;) {
		uint32_t count = BATCH_ROWS;
		int err = bpf_map_lookup_batch(fd, &position, &position, keys, rows, &count, NULL);

		if (err && err != -ENOENT)
			return err;
		more = !err;
		for (uint32_t i = 0; i < count; i++) {
			if (keys[i].side % HIST_SIDES != side)
				continue;
			add_row(interval, &keys[i], &rows[i]);
			err = bpf_map_delete_elem(fd, &keys[i]);
			if (err)
				return err;
		}
	}
	return 0;
}

static uint64_t take_loss(struct loss_bpf bpf, enum loss_kind kind, uint64_t *taken)
{
	uint64_t before = *taken;

	*taken = MAX(before, loss__read(bpf, kind));
	return *taken - before;
}

int hist_collector__take(struct hist_collector *collector, struct hist_interval *interval)
{
	uint32_t side = change_sides(collector);

	interval->groups = TABLE_OF(struct hist_id, struct hist_group);
	interval->without_room =
		take_loss(collector->bpf.loss, LOSS_EVENTS, &collector->without_room);
	interval->unpaired = take_loss(collector->bpf.loss, LOSS_UNPAIRED, &collector->unpaired);
	take_cpu_rows(collector, side, interval);

	int err = take_shared_rows(collector, side, interval);

	return err ? log_errno(err, "cannot read the histograms") : 0;
}

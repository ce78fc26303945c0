/* Records durations in histograms. libtrace/hist/hist_collector.h reads them. */
#pragma once

#include "bpf/abi/hist/hist_store.h"
#ifdef __bpf__ /* a unit test brings its own maps */
#include "bpf/lib/kern/loss.bpf.h"
#endif

/* Far enough that a group's second choices miss its own first ones. */
#define HIST_SECOND_CHOICE_STEP 37
/* Of a CPU's events that go to the shared rows, one in this many takes over a row of its own. */
#define HIST_TAKEOVER_ODDS 61

const volatile __u32 hist_rows_per_cpu; /* on each side; a power of two */
volatile __u32 hist_side;

/* The collector sizes them. */
DEFINE_MAP(hist_cpus, BPF_MAP_TYPE_ARRAY, u32, struct hist_cpu, 1, BPF_F_MMAPABLE);
DEFINE_MAP(hist_cpu_rows, BPF_MAP_TYPE_ARRAY, u32, struct hist_row, 1, BPF_F_MMAPABLE);
DEFINE_MAP(hist_shared, BPF_MAP_TYPE_HASH, struct hist_key, struct hist_row, 1, 0);
/* The shared rows whose maximum is being raised. */
DEFINE_MAP(hist_raising, BPF_MAP_TYPE_HASH, struct hist_key, u8, 64, 0);

static const struct hist_row hist_empty_row;

/* An includer whose recordings never overlap on a CPU defines the macro, to spare the atomics. */
static __always_inline void hist_count_writer(struct hist_cpu *cpu, s64 change)
{
#ifdef HIST_NEVER_INTERRUPTED
	*(volatile u64 *)&cpu->writers += change;
#else
	__sync_fetch_and_add(&cpu->writers, change);
#endif
}

static __always_inline void hist_name_row(struct hist_row *row, const void *name)
{
	if (name)
		bpf_probe_read_kernel_str(row->name, sizeof(row->name), name);
}

/* One of the two places that a key can have among a CPU's rows. */
static __always_inline struct hist_row *hist_place(u32 cpu, const struct hist_key *key, u32 attempt)
{
	u32 first = (cpu * HIST_SIDES + key->side) * hist_rows_per_cpu;
	u32 choice = ((key->group + (key->service << 16)) * 0x9e3779b97f4a7c15ULL >> 40) +
		     key->row_plus_one + attempt * HIST_SECOND_CHOICE_STEP;

	return array_at(&hist_cpu_rows, first + (choice & (hist_rows_per_cpu - 1)));
}

static __always_inline struct hist_row *hist_own_row(u32 cpu, const struct hist_key *key,
						     const void *name)
{
#pragma unroll
	for (int attempt = 0; attempt < 2; attempt++) {
		struct hist_row *row = hist_place(cpu, key, attempt);

		if (!row)
			break;
		if (row->key.row_plus_one == key->row_plus_one && row->key.group == key->group &&
		    row->key.service == key->service)
			return row;
		if (!row->key.row_plus_one) {
			row->key = *key;
			hist_name_row(row, name);
			return row;
		}
	}
	return NULL;
}

static __always_inline struct hist_row *hist_shared_row(const struct hist_key *key,
							const void *name)
{
	struct hist_row *row = bpf_map_lookup_elem(&hist_shared, key);

	if (row)
		return row;

	long err = bpf_map_update_elem(&hist_shared, key, &hist_empty_row, BPF_NOEXIST);

	row = bpf_map_lookup_elem(&hist_shared, key);
	if (row && !err)
		hist_name_row(row, name);
	return row;
}

/*
 * Before Linux 5.12 there is no compare-and-swap, so an entry in a map is the lock. Whoever finds
 * it taken cannot wait, and leaves the value in a row of its own.
 */
static __always_inline void hist_raise_shared_max(struct hist_row *row, struct hist_key *key,
						  u64 ns)
{
	if (!bpf_map_update_elem(&hist_raising, key, &hist_empty_row, BPF_NOEXIST)) {
		if (ns > *(volatile u64 *)&row->max_ns)
			row->max_ns = ns;
		bpf_map_delete_elem(&hist_raising, key);
		return;
	}
	key->side |= (u32)ns << 2 | 2;

	struct hist_row *own = hist_shared_row(key, NULL);

	(own ?: row)->max_ns = ns;
}

/*
 * Moves a CPU's row to the shared ones, if they have room. Otherwise a busy group that came late
 * would have every CPU write to one row for the rest of the interval.
 */
static __always_inline void hist_vacate(struct hist_row *own)
{
	struct hist_row *row = own ? hist_shared_row(&own->key, own->name) : NULL;

	if (!row)
		return;
	for (int column = 0; column < HIST_COLUMNS; column++)
		__sync_fetch_and_add(&row->counts[column], own->counts[column]);
	__sync_fetch_and_add(&row->sum_ns, own->sum_ns);
	if (own->max_ns > row->max_ns)
		hist_raise_shared_max(row, &own->key, own->max_ns);
	__builtin_memset(own, 0, sizeof(*own));
}

/*
 * `service` is the service_key() of the task that was measured. `group` is any number, and 0 when
 * the tool has no groups of its own. `name` is NULL, or a string in kernel memory that names the
 * group. Safe in any context, nested or preempted. Returns the side, or -1 if the event was lost.
 */
static __always_inline int hist_record(u64 service, u64 group, const void *name, u64 ns)
{
	u32 cpu_number = bpf_get_smp_processor_id();
	struct hist_cpu *cpu = array_at(&hist_cpus, cpu_number);

	if (!cpu)
		return -1;
	if (ns > HIST_MAX_NS) /* the clocks of two CPUs differ slightly */
		ns = 0;

	u32 bucket = hist_bucket(ns), column = bucket % HIST_COLUMNS;

	/* Before the side is read: user space changes that, then waits for this to be zero. */
	hist_count_writer(cpu, 1);

	struct hist_key key = { group, service, bucket / HIST_COLUMNS + 1, hist_side };
	bool alone = *(volatile u64 *)&cpu->writers == 1;
	struct hist_row *row = alone ? hist_own_row(cpu_number, &key, name) : NULL;

	OPAQUE(column);
	column %= HIST_COLUMNS;
	if (row) {
		row->counts[column]++;
		row->sum_ns += ns;
		if (ns > row->max_ns)
			row->max_ns = ns;
	} else if ((row = hist_shared_row(&key, name))) {
		__sync_fetch_and_add(&row->counts[column], 1);
		__sync_fetch_and_add(&row->sum_ns, ns);
		if (alone && ++cpu->shared_events % HIST_TAKEOVER_ODDS == 0)
			hist_vacate(hist_place(cpu_number, &key, cpu->shared_events % 2));
		if (ns > row->max_ns)
			hist_raise_shared_max(row, &key, ns);
	} else {
		loss_add(LOSS_EVENTS, 1);
	}
	asm volatile("" ::: "memory");
	hist_count_writer(cpu, -1);
	return row ? (int)(key.side % HIST_SIDES) : -1;
}

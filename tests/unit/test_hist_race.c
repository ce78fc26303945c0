/*
 * The kernel's hist_record() on two CPUs at once. The shared rows are read-only, so the store of a
 * maximum faults, and the other CPU runs right then: after the comparison, and before the store.
 */
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

#include "bpf/abi/hist/hist_store.h"
#include "libtrace/base/macros.h"
#include "tests/unit/unit.h"

#define MAP_ROWS 4

typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t s64;

struct map {
	struct hist_key keys[MAP_ROWS]; /* zeroes where it is free */
	struct hist_row rows[MAP_ROWS];
};

static struct hist_cpu cpus[2];
static struct hist_row *own_row; /* all that a CPU has, if any */
static u32 cpu_now;
static u64 other_cpus_ns;

#define DEFINE_MAP(name, ...) static struct map *name
#define OPAQUE(value)
#define bpf_get_smp_processor_id() cpu_now
#define bpf_probe_read_kernel_str(...) ((void)0)
#define loss_add(...) fail()
#define array_at(map, index) ((map) == &hist_cpus ? (void *)&cpus[index] : own_row)
#define __sync_fetch_and_add(counter, change) add_without_fault(counter, change)

static void add_without_fault(__u64 *counter, u64 change);

static struct hist_row *bpf_map_lookup_elem(struct map **map, const struct hist_key *key)
{
	for (size_t i = 0; i < MAP_ROWS; i++) {
		if (memcmp(&(*map)->keys[i], key, sizeof(*key)) == 0)
			return &(*map)->rows[i];
	}
	return NULL;
}

static long add_key(struct map **map, const struct hist_key *key)
{
	if (bpf_map_lookup_elem(map, key))
		return -EEXIST;
	(*map)->keys[bpf_map_lookup_elem(map, &(struct hist_key){}) - (*map)->rows] = *key;
	return 0;
}
#define bpf_map_update_elem(map, key, value, flags) ((void)(value), add_key(map, key))

static void bpf_map_delete_elem(struct map **map, const struct hist_key *key)
{
	(*map)->keys[bpf_map_lookup_elem(map, key) - (*map)->rows] = (struct hist_key){};
}

#pragma GCC diagnostic ignored "-Wunknown-pragmas" /* unroll */
#include "bpf/lib/hist/hist.bpf.h"

static void allow_stores(bool is_allowed)
{
	mprotect(hist_shared, sizeof(*hist_shared), PROT_READ | (is_allowed ? PROT_WRITE : 0));
}

static void add_without_fault(__u64 *counter, u64 change)
{
	allow_stores(true);
	*counter += change;
	allow_stores(!other_cpus_ns);
}

static void run_other_cpu(int signal_number)
{
	u64 ns = other_cpus_ns;

	other_cpus_ns = 0;
	cpu_now = 1;
	hist_record(0, 0, NULL, ns);
	cpu_now = 0;
}

/* The three values lie in one row. */
static void assert_greatest_survives(u64 interrupted_ns, u64 interrupting_ns)
{
	struct sigaction action = { .sa_handler = run_other_cpu }, before;
	u64 max_ns = 0, sum_ns = 0;

	hist_raising = &(struct map){};
	hist_shared = mmap(NULL, sizeof(*hist_shared), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(hist_shared, MAP_FAILED);
	hist_record(0, 0, NULL, 1100);

	other_cpus_ns = interrupting_ns;
	sigaction(SIGSEGV, &action, &before);
	hist_record(0, 0, NULL, interrupted_ns);
	sigaction(SIGSEGV, &before, NULL);

	for (size_t i = 0; i < MAP_ROWS; i++) {
		max_ns = MAX(max_ns, hist_shared->rows[i].max_ns);
		sum_ns += hist_shared->rows[i].sum_ns;
	}
	assert_int_equal(sum_ns, 1100 + interrupted_ns + interrupting_ns);
	assert_int_equal(max_ns, MAX(interrupted_ns, interrupting_ns));
	munmap(hist_shared, sizeof(*hist_shared));
	hist_raising = NULL;
}

static void a_maximum_survives_a_race(void **state)
{
	assert_greatest_survives(1200, 1900);
	assert_greatest_survives(1900, 1200);
}

static void a_busy_group_that_comes_late_stops_writing_to_a_shared_row(void **state)
{
	hist_raising = &(struct map){};
	hist_shared = mmap(NULL, sizeof(*hist_shared), PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	own_row = &(struct hist_row){};
	hist_record(0, 1, NULL, 1100);
	hist_record(0, 1, NULL, 1900);
	for (int i = 0; i < 1000; i++)
		hist_record(0, 2, NULL, 5);

	struct hist_key early = { .group = 1,
				  .row_plus_one = hist_bucket(1100) / HIST_COLUMNS + 1 };
	const struct hist_row *moved = bpf_map_lookup_elem(&hist_shared, &early);
	const struct hist_row *late = bpf_map_lookup_elem(
		&hist_shared, &(struct hist_key){ .group = 2, .row_plus_one = 1 });

	assert_non_null(moved);
	assert_int_equal(moved->counts[hist_bucket(1100) % HIST_COLUMNS], 1);
	assert_int_equal(moved->counts[hist_bucket(1900) % HIST_COLUMNS], 1);
	assert_int_equal(moved->sum_ns, 3000);
	assert_int_equal(moved->max_ns, 1900);
	assert_in_range(late->counts[5], 1, 100);
	assert_int_equal(late->counts[5] + own_row->counts[5], 1000);
	assert_int_equal(late->sum_ns + own_row->sum_ns, 5000);
	munmap(hist_shared, sizeof(*hist_shared));
	hist_raising = NULL;
	own_row = NULL;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_maximum_survives_a_race),
		cmocka_unit_test(a_busy_group_that_comes_late_stops_writing_to_a_shared_row),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

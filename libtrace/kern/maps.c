#include "libtrace/kern/maps.h"

#include <bpf/bpf.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

#define GRACE_PERIOD_GUESS_US 50000

uint64_t maps__sum_counter(const struct bpf_map *map, uint32_t index)
{
	int cpus = libbpf_num_possible_cpus();
	OWNED_MEM uint64_t *values = mem__alloc(MAX(cpus, 1), sizeof(*values));
	uint64_t sum = 0;

	if (bpf_map_lookup_elem(bpf_map__fd(map), &index, values))
		return 0;
	for (int cpu = 0; cpu < cpus; cpu++)
		sum += values[cpu];
	return sum;
}

void maps__wait_for_programs(void)
{
	/* Programs run under RCU, and this waits for a grace period. nohz_full kernels refuse. */
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0))
		usleep(GRACE_PERIOD_GUESS_US);
}

void maps__set(const struct bpf_map *map, const void *key, const void *value)
{
	if (value)
		bpf_map_update_elem(bpf_map__fd(map), key, value, 0);
	else
		bpf_map_delete_elem(bpf_map__fd(map), key);
}

void maps__start_afresh(const struct bpf_map *map, struct table *table)
{
	log_debug("%s is full, and starts afresh", bpf_map__name(map));
	TABLE_FOR_EACH(table, index)
		maps__set(map, table__key(table, index), NULL);
	table__done(table);
}

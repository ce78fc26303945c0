#include "libtrace/stacks/map_sizes.h"

#include "libtrace/kern/features.h"
#include "libtrace/sys/cpus.h"

/* Only user space writes to these, and most runs meet no runtime. Older kernels forbid it. */
static void allocate_on_demand(const struct code_maps_bpf *bpf)
{
	if (!features__has_function("bpf_mem_cache_alloc"))
		return;
	bpf_map__set_map_flags(bpf->runtime_processes, BPF_F_NO_PREALLOC);
	bpf_map__set_map_flags(bpf->runtime_files, BPF_F_NO_PREALLOC);
}

/*
 * The kernel would make a per-CPU map for every possible CPU. Only on x86-64 does an atomic
 * addition also order memory, as the sharing of a walker needs.
 */
static void size_walkers(const struct stacks_bpf *bpf)
{
	struct bpf_map *maps[] = { bpf->walkers, bpf->memos };
	int sets = cpus__expected();

	if (!ARCH_X86_64 || sets == cpus__limit(CPUS_POSSIBLE_PATH))
		return;
	*bpf->walker_sets = sets;
	for (size_t i = 0; i < ARRAY_SIZE(maps); i++) {
		bpf_map__set_type(maps[i], BPF_MAP_TYPE_ARRAY);
		bpf_map__set_max_entries(maps[i], sets * bpf_map__max_entries(maps[i]));
	}
}

void stack_maps__size(const struct stacks_bpf *bpf)
{
	allocate_on_demand(&bpf->code);
	size_walkers(bpf);
}

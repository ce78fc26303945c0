/* The memory that the kernel allocates and holds. Each hook has a program, so that they can nest.
 */
#include "vmlinux/memory.h"

#include "bpf/lib/leak/blocks.bpf.h"

/* Only RCU frees more at once, and its objects are gone by then. */
#define MAX_BULK_OBJECTS 128
#define MAX_RCU_HEAD_OFFSET 4096

static __always_inline int allocated(void *ctx, u64 address, u64 size, enum block_kind kind)
{
	/* A request for no bytes gives a small constant. */
	if (!is_recording() || address < block_config.page_size)
		return 0;

	struct block block = { size, .kind = kind };

	if (filter_accepts_current() && !task_is_tracer(current_task_untyped(), false))
		block.weight = block_draw_within_budget(size);
	if (block.weight)
		block.stack = block_take_stack(ctx, true);
	block_add(0, address, &block);
	return 0;
}

static __always_inline int freed(u64 address)
{
	if (is_recording())
		block_remove(0, address, NULL);
	return 0;
}

/*
 * After the caller and the object come the sizes asked for and given. From Linux 6.0 the cache may
 * come first, or in their place; in 6.0 it is NULL for a large object.
 */
static __always_inline u64 object_size(const u64 *arguments)
{
	u64 third = arguments[2], fourth = arguments[3], fifth = arguments[4];

	OPAQUE(fourth);
	OPAQUE(fifth);
	if ((s64)third < 0)
		return BPF_CORE_READ((struct kmem_cache *)third, size);
	return third ? fourth : fifth;
}

#define DEFINE_SLAB_PROGRAM(hook)                                                                  \
	SEC("raw_tp/" #hook) int on_##hook(u64 *ctx)                                               \
	{                                                                                          \
		return allocated(ctx, ctx[1], object_size(ctx), BLOCK_HEAP);                       \
	}

DEFINE_SLAB_PROGRAM(kmalloc)
DEFINE_SLAB_PROGRAM(kmalloc_node)
DEFINE_SLAB_PROGRAM(kmem_cache_alloc)
DEFINE_SLAB_PROGRAM(kmem_cache_alloc_node)

SEC("raw_tp/kfree")
int BPF_PROG(on_kfree, u64 caller, u64 object)
{
	return freed(object);
}

SEC("raw_tp/kmem_cache_free")
int BPF_PROG(on_kmem_cache_free, u64 caller, u64 object)
{
	return freed(object);
}

/* These two pass no tracepoint. */
SEC("kprobe/kmem_cache_free_bulk")
int BPF_KPROBE(on_bulk_free, void *cache, u64 count, u64 objects)
{
	for (u64 i = 0; i < MAX_BULK_OBJECTS && i < count; i++)
		freed(read_kernel_word(objects + i * sizeof(u64)));
	return 0;
}

/* Before Linux 6.3, an object with a head is given as the head's offset in it. */
SEC("kprobe/kvfree_call_rcu")
int BPF_KPROBE(on_rcu_free, u64 head, u64 object)
{
	return freed(object < MAX_RCU_HEAD_OFFSET ? head - object : object);
}

/* Movable pages are processes' memory and the page cache. */
SEC("raw_tp/mm_page_alloc")
int BPF_PROG(on_mm_page_alloc, u64 page, u32 order, u32 flags, int mobility)
{
	if (mobility == MIGRATE_MOVABLE)
		return 0;
	return allocated(ctx, page, (u64)block_config.page_size << order, BLOCK_KERNEL_PAGES);
}

SEC("raw_tp/mm_page_free")
int BPF_PROG(on_mm_page_free, u64 page)
{
	return freed(page);
}

/* From Linux 5.19 the caller comes first, where there was a flag. */
SEC("raw_tp/percpu_alloc_percpu")
int on_percpu_alloc_percpu(u64 *ctx)
{
	u64 arguments[8] = {};

	bpf_probe_read_kernel(arguments, sizeof(arguments), ctx);

	bool has_caller = arguments[0] > 1;

	return allocated(ctx, has_caller ? arguments[7] : arguments[6],
			 has_caller ? arguments[3] : arguments[2], BLOCK_HEAP);
}

SEC("raw_tp/percpu_free_percpu")
int BPF_PROG(on_percpu_free_percpu, u64 base, int offset, u64 object)
{
	return freed(object);
}

#include "libtrace/probe/follow/open_calls.h"

#include <bpf/bpf.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/kern/features.h"
#include "bpf/abi/unwind/arch.h"
#include "bpf/abi/probe/user_calls.h"
#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/table.h"
#include "libtrace/kern/maps.h"
#include "libtrace/guard/guard.h"
#include "libtrace/sys/procinfo.h"
#include "libtrace/guard/remote.h"

#define MAX_CALLS_ON_DEMAND 131072
#define MAX_LOOPING_THREADS 4096
#define SWEEP_PERIOD_NS (2 * NSEC_PER_SEC)
#define BATCH 256
/* A frame further below the stack pointer is on another stack. */
#define MAX_STACK_BYTES (8 << 20)
#define MAX_SEARCHED_BYTES (64 << 10)
#define YOUNG_CALL_NS (100 * NSEC_PER_MSEC)

struct thread {
	uint32_t tid;
	bool is_gone;
	uint64_t stack_pointer; /* 0 unless it is blocked */
};

/* The file ends with the stack pointer and the program counter. */
static void read_stack_pointer(void *data)
{
	struct thread *thread = data;
	char path[64], line[256];

	snprintf(path, sizeof(path), "/proc/%u/syscall", thread->tid);

	OWNED_FILE FILE *file = fopen(path, "re");
	char *word = file && fgets(line, sizeof(line), file) ? strrchr(line, ' ') : NULL;

	if (word && (word = memrchr(line, ' ', word - line)))
		thread->stack_pointer = strtoull(word, NULL, 16);
}

static const struct thread *find_thread(struct table *threads, uint32_t tid, bool is_final)
{
	struct procinfo info;
	bool added;
	struct thread *thread = table__insert(threads, &tid, &added);

	if (!added || !tid)
		return thread;

	int err = procinfo__read(tid, &info);

	thread->tid = tid;
	thread->is_gone = err ? err == -ENOENT || err == -ESRCH : info.has_exited;
	if (is_final && !thread->is_gone)
		guard__call(tid, read_stack_pointer, thread, sizeof(*thread));
	return thread;
}

/* False only if all of the range could be read, and lacks it. */
static bool may_hold(uint32_t tid, uint64_t start, uint64_t end, uint64_t return_address)
{
	OWNED_MEM struct remote *remote = MEM_NEW(struct remote);
	uint64_t word;

	remote->tid = tid;
	for (uint64_t at = start; at < end; at += sizeof(word)) {
		if (!remote__read(remote, at, &word, sizeof(word)) ||
		    (word & ARCH_CODE_MASK) == return_address)
			return true;
	}
	return false;
}

static bool has_been_unwound(const struct thread *thread, const struct user_call_key *key,
			     const struct user_call *call)
{
	uint64_t pointer = thread->stack_pointer;

	if (key->goroutine || !thread->tid)
		return false;
	if (pointer > key->frame && pointer - key->frame < MAX_STACK_BYTES)
		return true;
	if (ARCH_X86_64)
		return !may_hold(thread->tid, key->frame, key->frame + ARCH_CALL_SIZE,
				 call->return_address);
	/* On arm64 the function saves its return address somewhere in its own frame. */
	return pointer && pointer < key->frame && key->frame - pointer < MAX_SEARCHED_BYTES &&
	       !may_hold(thread->tid, pointer, key->frame, call->return_address);
}

static void count_loss(const struct bpf_map *counters, uint64_t amount)
{
	OWNED_MEM uint64_t *counts = mem__alloc(libbpf_num_possible_cpus(), sizeof(*counts));
	uint32_t kind = LOSS_ABANDONED;

	counts[0] = maps__sum_counter(counters, kind) + amount;
	bpf_map_update_elem(bpf_map__fd(counters), &kind, counts, BPF_ANY);
}

/*
 * Stacks are looked at a moment after the trace, when a call that was under way may have returned.
 * So a young call is taken for one of those, unless the run has shown that ends go unseen.
 */
static uint64_t latest_suspect_start_ns(const struct open_calls_bpf *bpf)
{
	return loss__read(bpf->loss, LOSS_UNPAIRED) ? UINT64_MAX
						    : bpf->recording->end_ns - YOUNG_CALL_NS;
}

/* Threads' stacks are looked at only if `is_final`. Returns how many may still be under way. */
static size_t forget_abandoned(const struct open_calls_bpf *bpf, bool is_final)
{
	OWNED_MEM struct user_call_key *keys = mem__alloc(BATCH, sizeof(*keys));
	size_t value_size = bpf_map__value_size(bpf->user_calls);
	OWNED_MEM char *values = mem__alloc(BATCH, value_size);
	struct table threads = TABLE_OF(uint32_t, struct thread);
	int fd = bpf_map__fd(bpf->user_calls), err = 0;
	size_t open = 0, abandoned = 0;
	uint64_t suspect_ns = is_final ? latest_suspect_start_ns(bpf) : 0;

	for (uint32_t position = 0; !err;) {
		uint32_t count = BATCH;

		err = bpf_map_lookup_batch(fd, &position, &position, keys, values, &count, NULL);
		for (size_t i = 0; (!err || err == -ENOENT) && i < count; i++) {
			const struct user_call *call = (void *)(values + i * value_size);
			const struct thread *thread = find_thread(&threads, call->tid, is_final);

			if (thread->is_gone || (is_final && call->start_ns <= suspect_ns &&
						has_been_unwound(thread, &keys[i], call)))
				abandoned += !bpf_map_delete_elem(fd, &keys[i]) && call->start_ns;
			else
				open += call->start_ns != 0;
		}
	}
	if (abandoned)
		count_loss(bpf->loss.counters, abandoned);
	table__done(&threads);
	return open;
}

static int on_tick(void *bpf)
{
	forget_abandoned(bpf, false);
	return 0;
}

static int on_stopped(void *bpf)
{
	size_t open = forget_abandoned(bpf, true);

	if (open)
		log_note("%zu calls had not ended when the trace did, and are not shown", open);
	return 0;
}

void open_calls__watch(struct session *session, struct open_calls_bpf bpf,
		       const struct probe_plan *plan)
{
	static const struct part part = { .stopped = on_stopped, .free = free };
	const struct probe_config *config = &plan->config;
	bool has_user_calls = probe_plan__pairs_user_calls(plan);

	/* The maps are large, and the hooks are on the scheduler. */
	bpf_program__set_autoload(bpf.on_switch, config->on_cpu_only);
	bpf_program__set_autoload(bpf.on_exit, config->pairing == PAIR_RETURN);
	if (config->pairing != PAIR_RETURN)
		bpf_map__set_max_entries(bpf.outer_calls, 1);
	if (config->pairing != PAIR_RETURN && config->pairing != PAIR_THREAD &&
	    !config->on_cpu_only)
		bpf_map__set_max_entries(bpf.threads, 1);
	if (!has_user_calls || !config->max_level)
		bpf_map__set_max_entries(bpf.user_nestings, 1);
	if (!has_user_calls) {
		bpf_map__set_max_entries(bpf.user_calls,
					 config->skips_loops ? MAX_LOOPING_THREADS : 1);
		return;
	}
	/* Where entries can be allocated on demand, room for a large Go service costs little. */
	if (features__has_function("bpf_mem_cache_alloc")) {
		bpf_map__set_max_entries(bpf.user_calls, MAX_CALLS_ON_DEMAND);
		bpf_map__set_map_flags(bpf.user_calls, BPF_F_NO_PREALLOC);
	}
	session__every(session, SWEEP_PERIOD_NS, on_tick,
		       session__own(session, &part, mem__copy(&bpf, sizeof(bpf))));
}

/*
 * Pairs the entry of a user function with its end. The stack pointer is the same at both, and no
 * two open calls share it. So nothing is assumed of the order in which calls end, or of the thread
 * that ends them: exceptions, fibers and goroutines need no more than that.
 */
#pragma once

#include "bpf/abi/unwind/arch.h"
#include "bpf/abi/probe/user_calls.h"
#include "bpf/lib/probe/probe_calls.bpf.h"

#define MAX_OPEN_CALLS 16384
#define MAX_KNOWN_CALLERS 8192
#define MAX_NESTING_THREADS 4096

/* x86-64: r15, r14, r13, r12, rbp, rbx. arm64: x19 to x30. */
#define SAVED_REGISTERS (ARCH_X86_64 ? 6 : 12)
#define SAVED_REGISTERS_OFFSET (ARCH_X86_64 ? 0 : 19 * 8)
#define GOROUTINE_REGISTER (ARCH_X86_64 ? 1 : 9)

struct open_call {
	struct user_call call;
	struct probe_values values;
};

/* For --level: the open calls of a thread or goroutine, outermost first. */
struct nesting {
	u64 depth;
	u64 frames[MAX_CALL_DEPTH]; /* above the function's low bits */
};

#define NESTING_FUNCTION_BITS 12

DEFINE_MAP(user_calls, BPF_MAP_TYPE_HASH, struct user_call_key, struct open_call, MAX_OPEN_CALLS,
	   0);
DEFINE_MAP(user_nestings, BPF_MAP_TYPE_HASH, struct user_call_key, struct nesting,
	   MAX_NESTING_THREADS, 0);
DEFINE_MAP(known_callers, BPF_MAP_TYPE_LRU_HASH, struct user_caller, bool, MAX_KNOWN_CALLERS, 0);
/* User space sizes it. */
DEFINE_RING(new_callers, 1 << 16);

static const struct open_call no_open_call;
static const struct nesting no_nesting;

struct call_identity {
	struct user_call_key key;
	u64 return_address, saved_registers;
};

static __always_inline bool pairs_user_calls(void)
{
	return probe_config.pairing == PAIR_FRAME || probe_config.pairing == PAIR_GOROUTINE;
}

static __noinline void user_call_identify(u64 context, const struct probe_site *site, u64 frame,
					  struct call_identity *id)
{
	u64 saved[SAVED_REGISTERS] = {};
	struct {
		u64 low, high;
	} stack = {};

	bpf_probe_read_kernel(saved, sizeof(saved), (void *)(context + SAVED_REGISTERS_OFFSET));
	id->key.tgid = bpf_get_current_pid_tgid() >> 32;
	if (site->flags & SITE_IN_GO) {
		/* A goroutine begins with its stack's bounds. Assembly may have reused its
		 * register. */
		bpf_probe_read_user(&stack, sizeof(stack), (void *)saved[GOROUTINE_REGISTER]);
		if (frame >= stack.low && frame <= stack.high)
			id->key.goroutine = saved[GOROUTINE_REGISTER];
	} else {
		for (int i = 0; i < SAVED_REGISTERS; i++)
			id->saved_registers = (id->saved_registers ^ saved[i]) * 0x9e3779b97f4a7c15;
	}
	if (probe_config.pairing == PAIR_GOROUTINE)
		return;
	id->key.function = site->function;
	id->key.frame = id->key.goroutine ? frame - stack.high : frame;
	if (ARCH_X86_64)
		bpf_probe_read_user(&id->return_address, sizeof(id->return_address), (void *)frame);
	else
		id->return_address = saved[SAVED_REGISTERS - 1];
}

/* A call that an exception took leaves its record behind, for a later one to find. */
static __always_inline bool is_same_call(const struct user_call *call,
					 const struct call_identity *id)
{
	return call->return_address == id->return_address &&
	       call->saved_registers == id->saved_registers;
}

/*
 * Closes the levels from `mark` inwards, and opens one if asked to. Returns whether that is within
 * --level. Global, to be verified only once.
 */
__noinline int user_call_nest(u64 goroutine, u64 mark, bool opens)
{
	u64 ids = bpf_get_current_pid_tgid();
	struct user_call_key key = { goroutine, goroutine ? 0 : (u32)ids, ids >> 32, 0 };

	if (opens)
		bpf_map_update_elem(&user_nestings, &key, &no_nesting, BPF_NOEXIST);

	struct nesting *nesting = bpf_map_lookup_elem(&user_nestings, &key);

	if (!nesting) {
		if (opens)
			loss_add(LOSS_UNPAIRED, 1);
		return false;
	}

	u64 depth = 0;

	/* Another function in the same frame is a tail call, and both are still open. */
	for (; depth < MAX_CALL_DEPTH && depth < nesting->depth; depth++) {
		u64 outer = nesting->frames[depth];

		if (outer == mark || outer >> NESTING_FUNCTION_BITS < mark >> NESTING_FUNCTION_BITS)
			break;
	}
	opens = opens && depth < MAX_CALL_DEPTH && depth < probe_config.max_level;
	if (opens)
		nesting->frames[depth++] = mark;
	nesting->depth = depth;
	if (!depth)
		bpf_map_delete_elem(&user_nestings, &key);
	return opens;
}

static __always_inline bool is_within_level(const struct user_call_key *key, bool opens)
{
	u64 mark =
		key->frame << NESTING_FUNCTION_BITS | key->function % (1 << NESTING_FUNCTION_BITS);

	return !probe_config.max_level || probe_config.pairing != PAIR_FRAME ||
	       user_call_nest(key->goroutine, mark, opens);
}

/* Asks user space, once, for a probe at the place that this call returns to. */
static __noinline void user_call_tell_caller(const struct probe_site *site, u64 return_address)
{
	struct user_caller caller = { return_address, task_tgid_of(current_task_untyped(), false),
				      site->function, site->flags };
	bool is_known = true;

	if (!bpf_map_lookup_elem(&known_callers, &caller) &&
	    !bpf_ringbuf_output(&new_callers, &caller, sizeof(caller), BPF_RB_FORCE_WAKEUP))
		bpf_map_update_elem(&known_callers, &caller, &is_known, BPF_ANY);
}

/* Under --oncpu it stands still while the thread is off its CPU. 0 if there is no room for that. */
static __noinline u64 user_call_clock_ns(u32 *ret_missed_switches)
{
	if (!probe_config.on_cpu_only)
		return bpf_ktime_get_ns();

	struct thread_state *thread = thread_state_get(thread_current());

	if (!thread)
		return 0;
	thread->depth = 1;

	u64 now_ns = calls_clock_ns(thread);

	*ret_missed_switches = thread->missed_switches;
	return now_ns;
}

static __noinline void user_call_begin(u64 context, const struct probe_site *site, u64 frame,
				       bool counts)
{
	struct call_identity id = {};

	user_call_identify(context, site, frame, &id);

	struct open_call *open = bpf_map_lookup_elem(&user_calls, &id.key);

	if (open && open->call.is_restarting) {
		open->call.is_restarting = false;
		return;
	}
	if (open && open->call.start_ns)
		loss_add(LOSS_UNPAIRED, 1);
	counts &= is_within_level(&id.key, true);
	if (counts && site->flags & SITE_HIDES_EXITS)
		user_call_tell_caller(site, id.return_address);
	if (!open && (counts || site->flags & SITE_RESTARTS) &&
	    (id.key.goroutine || id.key.frame) &&
	    !bpf_map_update_elem(&user_calls, &id.key, &no_open_call, BPF_ANY))
		open = bpf_map_lookup_elem(&user_calls, &id.key);
	if (!open) {
		if (counts)
			loss_add(LOSS_UNPAIRED, 1);
		return;
	}
	open->call.return_address = id.return_address;
	open->call.saved_registers = id.saved_registers;
	open->call.function = site->function;
	open->call.tid = task_tid_of(current_task_untyped(), false);
	open->values.unreadable = 0;
	if (counts && probe_config.column_count)
		probe_read_columns(context, site, &open->values);
	open->call.start_ns = counts ? user_call_clock_ns(&open->call.missed_switches) : 0;
	if (counts && !open->call.start_ns)
		loss_add(LOSS_UNPAIRED, 1);
}

static __noinline bool user_call_end(u64 context, const struct probe_site *site, u64 frame,
				     struct probe_hit *hit)
{
	struct call_identity id = {};
	u32 missed_switches = 0;
	u64 now_ns = user_call_clock_ns(&missed_switches);

	user_call_identify(context, site, frame, &id);

	struct open_call *open = bpf_map_lookup_elem(&user_calls, &id.key);

	if (site->flags & (SITE_JUMPS_BACK | SITE_GOES_ON)) {
		if (open && is_same_call(&open->call, &id))
			open->call.is_restarting = site->flags & SITE_JUMPS_BACK;
		return false;
	}
	is_within_level(&id.key, false);
	if (!open || !is_same_call(&open->call, &id))
		return false;

	bool counts = open->call.start_ns;

	if (counts && probe_config.on_cpu_only &&
	    (open->call.missed_switches != missed_switches ||
	     open->call.tid != task_tid_of(current_task_untyped(), false))) {
		loss_add(LOSS_UNPAIRED, 1);
		counts = false;
	}
	hit->function = open->call.function;
	hit->duration_ns = now_ns - open->call.start_ns;
	if (probe_config.column_count)
		hit->values = open->values;
	bpf_map_delete_elem(&user_calls, &id.key);
	return counts;
}

/* With no pairing, a record lasts only from a jump back to the entry until it lands. */
static __noinline bool user_call_is_looping(const struct probe_site *site, u64 frame)
{
	struct user_call_key key = { 0, frame, bpf_get_current_pid_tgid() >> 32, site->function };

	if (site->flags & SITE_JUMPS_BACK) {
		bpf_map_update_elem(&user_calls, &key, &no_open_call, BPF_ANY);
		return true;
	}
	if (!(site->flags & (SITE_RESTARTS | SITE_GOES_ON)))
		return false;
	return !bpf_map_delete_elem(&user_calls, &key) || site->flags & SITE_GOES_ON;
}

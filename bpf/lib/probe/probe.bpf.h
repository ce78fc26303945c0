/*
 * The programs behind every kind of probe. They filter, test and pair, and then call the
 * includer's probe_record(). libtrace/probe loads those that a run needs.
 */
#pragma once

#include "bpf/lib/probe/follow.bpf.h"
#include "bpf/lib/probe/heirs.bpf.h"
#include "bpf/lib/probe/probe_sites.bpf.h"
#include "bpf/lib/probe/user_calls.bpf.h"

/*
 * The unwinder needs nearly all of a program's stack, so it cannot run under probe_record(). An
 * includer that takes stacks returns true instead, and the function that it names as
 * PROBE_FOLLOW_UP is then given the token.
 */
static bool probe_record(struct probe_hit *hit, u64 *token);

static __always_inline bool probe_wants_task(const struct probe_site *site)
{
	struct task_struct *task = current_task_untyped();

	if (probe_config.cpu_plus_one &&
	    bpf_get_smp_processor_id() + 1 != probe_config.cpu_plus_one)
		return false;
	if (probe_config.skips_tracer && task_is_tracer(task, false))
		return false;
	return !probe_config.filters_tasks || filter_accepts_task(task, false);
}

/* A stack pointer of 0 makes the context stand for the frame, as it does in a trampoline. */
static __always_inline bool probe_accepts(void *ctx, u32 site_index, u64 stack_pointer,
					  struct probe_hit *hit)
{
	const struct probe_site *site = own_site(site_index);

	if (!site)
		return false;

	if (probe_config.skips_loops && user_call_is_looping(site, stack_pointer))
		return false;

	bool needs_context = probe_config.test_count || probe_config.column_count ||
			     probe_config.pairing == PAIR_RETURN || pairs_user_calls();
	u64 context = needs_context ? address_of(ctx) : 0;
	u64 frame = stack_pointer ? stack_pointer - site->popped_bytes : context;
	bool is_end = probe_config.pairing && site->role == ROLE_END;

	hit->site = site;
	hit->function = site->function;
	if (is_end) {
		bool has_ended = pairs_user_calls() ? user_call_end(context, site, frame, hit)
						    : call_end(site, frame, hit);

		if (!has_ended || hit->duration_ns < probe_config.min_duration_ns)
			return false;
	}

	bool counts = (is_end || probe_wants_task(site)) &&
		      (!probe_config.test_count || probe_passes(context, site));

	if (probe_config.pairing && !is_end) {
		if (pairs_user_calls())
			user_call_begin(context, site, frame, counts);
		else
			call_begin(context, site, frame, counts);
		return false;
	}
	if (counts && probe_config.column_count)
		probe_read_columns(context, site, &hit->values);
	return counts;
}

static __noinline bool probe_handle(void *ctx, u32 site_index, u64 stack_pointer, u64 *token)
{
	struct probe_hit hit = {};

	return probe_accepts(ctx, site_index, stack_pointer, &hit) && probe_record(&hit, token);
}

#ifdef PROBE_FOLLOW_UP
static void PROBE_FOLLOW_UP(void *ctx, u64 /* token */, bool is_kernel_entry);
#endif

static __always_inline int probe_fire(void *ctx, u32 site_index, u64 stack_pointer)
{
	u64 token = 0;

	if (!is_recording() || !probe_handle(ctx, site_index, stack_pointer, &token))
		return 0;
#ifdef PROBE_FOLLOW_UP
	const struct probe_site *site = array_at(&probe_sites, site_index);

	PROBE_FOLLOW_UP(ctx, token, site && site->is_kernel_entry);
#endif
	return 0;
}

#define DEFINE_REGISTERS_PROGRAM(section, name)                                                    \
	SEC(section) int name(struct pt_regs *ctx)                                                 \
	{                                                                                          \
		return probe_fire(ctx, site_of_registers(ctx), PT_REGS_SP(ctx));                   \
	}

#define DEFINE_DIRECT_PROGRAM(section, name, slot)                                                 \
	SEC(section) int name(void *ctx)                                                           \
	{                                                                                          \
		return probe_fire(ctx, probe_config.direct_sites[slot], 0);                        \
	}

DEFINE_REGISTERS_PROGRAM("kprobe", probe_perf)
DEFINE_REGISTERS_PROGRAM("kprobe.multi", probe_kprobes)
DEFINE_REGISTERS_PROGRAM("uprobe", probe_uprobes)
DEFINE_DIRECT_PROGRAM("raw_tp", probe_raw, 0)
DEFINE_DIRECT_PROGRAM("raw_tp", probe_raw_end, 1)
DEFINE_DIRECT_PROGRAM("fentry", probe_fentry, 0)
DEFINE_DIRECT_PROGRAM("fentry", probe_fentry_end, 1)
DEFINE_DIRECT_PROGRAM("fexit", probe_fexit, 1)

/* Returning 1 leaves the event to anyone else who has perf listening to it. */
SEC("tracepoint")
int probe_tracepoint(void *ctx)
{
	probe_fire(ctx, attached_site(ctx), 0);
	return 1;
}

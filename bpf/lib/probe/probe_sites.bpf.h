/* Which of the plan's sites a program has been run for. */
#pragma once

#include "vmlinux/regs.h"

#include "bpf/abi/probe/probe.h"
#include "bpf/lib/kern/task.bpf.h"

const volatile struct probe_config probe_config;

/* User space sizes both. */
DEFINE_MAP(probe_places, BPF_MAP_TYPE_HASH, u32, u32, 1, 0);
DEFINE_MAP(probe_sites, BPF_MAP_TYPE_ARRAY, u32, struct probe_site, 1, 0);
/*
 * Without cookies each site has a stub, which writes its number here and jumps to the program.
 * Such kernels let nothing else run on the CPU in between.
 */
DEFINE_MAP(probe_stub_site, BPF_MAP_TYPE_PERCPU_ARRAY, u32, u32, 1, 0);

static __always_inline u32 attached_site(void *ctx)
{
	if (probe_config.has_cookies)
		return bpf_get_attach_cookie(ctx);

	u32 *site = array_at(&probe_stub_site, 0);

	return site ? *site : ~0U;
}

static __always_inline u32 site_of_registers(struct pt_regs *regs)
{
	u32 cookie = attached_site(regs);

	if (!probe_config.shares_events || !(cookie & PROBE_SHARED_EVENT))
		return cookie;

	u32 place = cookie | PT_REGS_IP(regs) % (1 << PROBE_PAGE_BITS);
	u32 *site = bpf_map_lookup_elem(&probe_places, &place);

	return site ? *site : ~0U;
}

/* NULL for another process's: its probe on a file can fire for any that has a breakpoint there. */
static __always_inline const struct probe_site *own_site(u32 index)
{
	const struct probe_site *site = array_at(&probe_sites, index);

	if (site && probe_config.checks_tgid && site->tgid &&
	    site->tgid != task_tgid_of(current_task_untyped(), false))
		return NULL;
	return site;
}

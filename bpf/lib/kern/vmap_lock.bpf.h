/*
 * From Linux 5.19 until it was mended, a hardened kernel takes vmap_area_lock in every read of user
 * memory. A program that has interrupted the lock's holder then hangs its CPU for good.
 */
#pragma once

#include "bpf/lib/base.bpf.h"

#define VMAP_LOCK_LOOKS 32

/* A holder on another CPU soon lets go. One on this CPU cannot. */
__noinline int vmap_lock_is_held(u64 address)
{
	u32 word = 0;

	for (int i = 0; i < VMAP_LOCK_LOOKS; i++) {
		bpf_probe_read_kernel(&word, sizeof(word), (void *)address);
		if (!word)
			return false;
	}
	return true;
}

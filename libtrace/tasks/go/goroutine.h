/* What the head of a runtime.g says. */
#pragma once

#include <string.h>

#include "bpf/abi/stacks/stacks.h"
#include "libtrace/tasks/go/layout.h"

enum {
	STATUS_RUNNABLE = 1,
	STATUS_SYSCALL = 3,
	STATUS_WAITING = 4,
	STATUS_DEAD = 6,
	STATUS_PREEMPTED = 9,
	STATUS_LEAKED = 10,
	STATUS_BEING_SCANNED = 0x1000, /* added to another */
};

struct goroutine {
	uint64_t stack_low, stack_high, sp, pc, lr, id;
	uint32_t status;
	uint8_t reason, switches;
};

static inline uint64_t word_at(const char *bytes, size_t offset)
{
	uint64_t word;

	memcpy(&word, bytes + offset, sizeof(word));
	return word;
}

/* False unless it is a goroutine, which points to itself. */
static inline bool goroutine__parse(struct goroutine *g, const struct go_offsets *at,
				    uint64_t address, const char *bytes)
{
	if (word_at(bytes, at->self) != address)
		return false;
	memcpy(&g->status, bytes + at->status, sizeof(g->status));
	g->status &= ~STATUS_BEING_SCANNED;
	g->stack_low = word_at(bytes, at->stack);
	g->stack_high = word_at(bytes, at->stack + sizeof(uint64_t));
	g->sp = word_at(bytes, g->status == STATUS_SYSCALL ? at->syscall_sp : at->sp);
	g->pc = word_at(bytes, g->status == STATUS_SYSCALL ? at->syscall_pc : at->pc);
	g->lr = word_at(bytes, at->lr);
	g->id = word_at(bytes, at->id);
	g->reason = bytes[at->reason];
	g->switches = bytes[at->switches];
	return true;
}

/* Changes when it runs, but for a system call and a few reasons. Never 0. */
static inline uint64_t goroutine__mark(const struct goroutine *g)
{
	uint64_t state = (uint64_t)g->status << 16 | g->reason << 8 | g->switches;

	return hash_word(hash_word(hash_word(hash_word(0, g->id), state), g->sp), g->pc) | 1;
}

static inline bool goroutine__is_waiting(const struct goroutine *g)
{
	return g->status == STATUS_WAITING || g->status == STATUS_LEAKED;
}

static inline bool goroutine__is_runnable(const struct goroutine *g)
{
	return g->status == STATUS_RUNNABLE || g->status == STATUS_PREEMPTED;
}

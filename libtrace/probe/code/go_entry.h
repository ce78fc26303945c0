/*
 * Go runs a function's first instructions again after growing its stack or preempting it, so a
 * breakpoint at the very start can be hit twice in one call.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define GO_ENTRY_BYTES 48

/*
 * The offset of the first instruction that runs once for each call; 0 for code of an unknown form.
 * The arguments and the stack pointer are there as they were on entry.
 */
size_t go_entry__find(uint16_t machine, const uint8_t code[GO_ENTRY_BYTES]);

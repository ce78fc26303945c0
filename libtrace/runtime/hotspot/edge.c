#include "libtrace/runtime/hotspot/edge.h"

#include <string.h>

#include "libtrace/runtime/job_memory.h"

#if ARCH_X86_64

#define FIND_BYTES(start, end, bytes)                                                              \
	((const uint8_t *)memmem(start, (end) - (start), bytes, sizeof(bytes) - 1))
#define PUSH_RETURN_AND_ENTER "\x50\x55\x48\x8b\xec"
#define POP_RETURN_AND_RESTORE_SP "\x41\x5d\x48\x8b\xe3"
#define JUMP_TO_RETURN "\x41\xff\xe5"
#define LEAVE 0xc9
/* Newer releases store a byte between taking the frame down and popping the return address. */
#define STORE_SIZE 8

bool hotspot_edge__find(const uint8_t *code, size_t size, bool is_entry, struct hotspot_edge *edge)
{
	const uint8_t *end = code + size;
	const uint8_t *pivot = is_entry ? FIND_BYTES(code, end, PUSH_RETURN_AND_ENTER)
					: FIND_BYTES(code, end, POP_RETURN_AND_RESTORE_SP);

	if (!pivot || pivot - code <= STORE_SIZE)
		return false;
	edge->pivot = pivot - code;
	edge->code = (struct hotspot_range){ 0, edge->pivot + strlen(PUSH_RETURN_AND_ENTER) };
	if (is_entry)
		return true;

	const uint8_t *jump = FIND_BYTES(pivot, end, JUMP_TO_RETURN);
	size_t gap = pivot[-1] == LEAVE ? 0 : STORE_SIZE;

	if (!jump || (pivot - gap)[-1] != LEAVE)
		return false;
	edge->code = (struct hotspot_range){ edge->pivot - gap, jump - code + 1 };
	return true;
}

#else

bool hotspot_edge__find(const uint8_t *code, size_t size, bool is_entry, struct hotspot_edge *edge)
{
	for (size_t at = 0; is_entry && at + sizeof(uint32_t) <= size; at += sizeof(uint32_t)) {
		uint32_t instruction;

		memcpy(&instruction, code + at, sizeof(instruction));
		if (A64_IS(instruction, A64_SET_FP)) {
			*edge = (struct hotspot_edge){ .code = { 0, at + 1 }, .pivot = at };
			return true;
		}
	}
	return false;
}

#endif

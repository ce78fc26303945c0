#include "libtrace/unwind/fences.h"

#include "bpf/abi/unwind/arch.h"
#include "libtrace/base/macros.h"

#define ALIGNMENT 16
#define INT3 0xcc
/* Read at once, since a window only reads ahead. */
#define STRIDE 2048

/* endbr64; push %rbp; mov %rsp, %rbp in either encoding, as little-endian words */
#define ENDBR 0xfa1e0ff3
#define PROLOGUE 0xe5894855
#define OTHER_PROLOGUE 0xec8b4855
#define MAX_PROLOGUE_SIZE 8

bool fences__follows_fill(struct cursor code, uint64_t address, size_t traps)
{
	uint64_t at = address - code.address;

	if (!ARCH_X86_64 || address % ALIGNMENT || at < traps || at > code.size)
		return false;
	while (traps && code.bytes[at - traps] == INT3)
		traps--;
	return !traps;
}

bool fences__is_at(struct cursor code, uint64_t address)
{
	if (!fences__follows_fill(code, address, 1))
		return false;
	cursor__take(&code, address - code.address);

	uint64_t word = cursor__unsigned(&code, 4);

	if (word == ENDBR)
		word = cursor__unsigned(&code, 4);
	return word == PROLOGUE || word == OTHER_PROLOGUE;
}

/* `step` is one alignment, in either direction. */
static bool find(struct file_window *code, struct code_range limits, int step, uint64_t *address)
{
	struct cursor bytes = {};

	for (; *address > limits.start && *address < limits.end; *address += step) {
		if (*address <= bytes.address ||
		    *address + MAX_PROLOGUE_SIZE > bytes.address + bytes.size) {
			uint64_t back = step > 0 ? 1 : STRIDE - MAX_PROLOGUE_SIZE;

			bytes = file_window__read(
				code, *address - MIN(back, *address - limits.start), STRIDE);
		}
		if (bytes.failed || fences__is_at(bytes, *address))
			return !bytes.failed;
	}
	return false;
}

bool fences__enclose(struct file_window *code, struct code_range limits, struct code_range *range)
{
	range->start -= range->start % ALIGNMENT;
	range->end += -range->end % ALIGNMENT;
	return ARCH_X86_64 && find(code, limits, -ALIGNMENT, &range->start) &&
	       find(code, limits, ALIGNMENT, &range->end);
}

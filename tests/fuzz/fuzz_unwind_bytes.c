/* The same bytes as call frame instructions, as a CIE and its FDE, and as machine code. */
#include <assert.h>

#include "libtrace/unwind/cfi_program.h"
#include "libtrace/unwind/code_flow.h"
#include "libtrace/unwind/insn.h"

static const struct code_range range = { 0x1000, 0x1200 };

static void run_instructions(struct cursor bytes)
{
	struct cfi_cie cie = { .code_alignment = 1,
			       .data_alignment = -8,
			       .return_column = ARCH_REG_RA };
	struct cfi_fde fde = { .range = range, .instructions = bytes };
	OWNED(canvas) *canvas = canvas__new(range);
	struct code_range gap;

	cfi_program__paint(&cie, &fde, canvas);
	assert(!canvas__next_gap(canvas, 0, &gap));
}

static void parse_entries(struct cursor bytes, enum cfi_format format)
{
	struct cursor first = cursor__take(&bytes, cfi_entry__size(bytes));
	OWNED(canvas) *canvas = canvas__new(range);
	struct cfi_entry entry;
	struct cfi_cie cie;
	struct cfi_fde fde;

	if (cfi_entry__parse(first, format, &entry) && cfi_cie__parse(&entry, &cie) &&
	    cfi_entry__parse(bytes, format, &entry) && cfi_fde__parse(&entry, &cie, &fde))
		cfi_program__paint(&cie, &fde, canvas);
}

static void follow_code(struct cursor bytes)
{
	OWNED(canvas) *canvas = canvas__new(range);

	code_flow__paint(bytes, bytes.size % 2, canvas);
	for (; bytes.size; cursor__byte(&bytes)) {
		assert(insn__decode_x86(bytes).size <= bytes.size);
		insn__decode_arm64(bytes);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct cursor bytes = { .bytes = data, .size = size, .address = range.start };

	run_instructions(bytes);
	parse_entries(bytes, CFI_EH_FRAME);
	parse_entries(bytes, CFI_DEBUG_FRAME);
	follow_code(bytes);
	return 0;
}

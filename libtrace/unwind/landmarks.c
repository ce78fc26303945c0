#include "libtrace/unwind/landmarks.h"

#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/unwind/frame_shape.h"

/* More than any landmark spans. */
#define REACH 32
#define MAX_ENTRY_STEPS 64
#define ANY (-1)

struct stroke {
	uint8_t start, end;
	enum unwind_kind kind;
	uint8_t pushed; /* bytes on top of the return address */
};

struct landmark {
	int16_t pattern[24]; /* the first two and the last are never ANY */
	uint8_t size;
	/* Its address is planted as a return address, so the byte before it is looked up. */
	bool is_returned_to;
	bool has_no_padding; /* that byte ends the jump that led away */
	struct stroke strokes[2];
};

#define PATTERN(...) .pattern = { __VA_ARGS__ }, .size = ARRAY_SIZE(((int16_t[]){ __VA_ARGS__ }))
#define WORD(word) (word) & 0xff, ((word) >> 8) & 0xff, ((word) >> 16) & 0xff, (word) >> 24

/* The signal trampoline comes first. */
static const struct landmark landmarks[] = {
#if ARCH_X86_64
	/* mov $SYS_rt_sigreturn, %rax; syscall */
	{ PATTERN(0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05), .is_returned_to = true,
	  .strokes = { { 0, 9, UNWIND_KIND_SIGNAL, 0 } } },
	/* glibc's clone and clone3: syscall; test %rax, %rax; jl error; je child; ret */
	{ PATTERN(0x0f, 0x05, 0x48, 0x85, 0xc0, 0x7c, ANY, 0x74, 0x01, 0xc3),
	  .strokes = { { 0, 10, UNWIND_KIND_CLONE, 0 } } },
	/* musl's: syscall; test %eax, %eax; jnz parent; xor %ebp, %ebp; pop %rdi; call *%r9 */
	{ PATTERN(0x0f, 0x05, 0x85, 0xc0, 0x75, ANY, 0x31, 0xed, 0x5f, 0x41, 0xff, 0xd1),
	  .strokes = { { 0, 6, UNWIND_KIND_CLONE, 0 }, { 6, 21, UNWIND_KIND_ROOT, 0 } } },
	/* glibc's __start_context: mov %rbx, %rsp; mov (%rsp), %rdi; test %rdi, %rdi */
	{ PATTERN(0x48, 0x89, 0xdc, 0x48, 0x8b, 0x3c, 0x24, 0x48, 0x85, 0xff),
	  .is_returned_to = true, .strokes = { { 0, 17, UNWIND_KIND_ROOT, 0 } } },
	/* Where a fiber of Boost.Context, or of a copy, ends: xor %rdi, %rdi; call _exit; hlt */
	{ PATTERN(0x48, 0x31, 0xff, 0xe8, ANY, ANY, ANY, ANY, 0xf4), .is_returned_to = true,
	  .has_no_padding = true, .strokes = { { 0, 9, UNWIND_KIND_ROOT, 0 } } },
	/* The PLT's head, which its slots enter after a push: push GOT+8; jmp *GOT+16; nop */
	{ PATTERN(0xff, 0x35, ANY, ANY, ANY, ANY, 0xff, 0x25, ANY, ANY, ANY, ANY, 0x0f, 0x1f, 0x40,
		  0),
	  .strokes = { { 0, 6, UNWIND_KIND_OFFSET, 8 }, { 6, 16, UNWIND_KIND_OFFSET, 16 } } },
#else
	/* mov x8, #SYS_rt_sigreturn; svc */
	{ PATTERN(WORD(0xd2801168), WORD(0xd4000001)), .is_returned_to = true,
	  .strokes = { { 0, 8, UNWIND_KIND_SIGNAL, 0 } } },
	/* glibc's clone: mov x8, #SYS_clone; svc; cmp x0, #0; b.eq child */
	{ PATTERN(WORD(0xd2801b88), WORD(0xd4000001), WORD(0xf100001f), ANY, 0, 0, 0x54),
	  .strokes = { { 8, 16, UNWIND_KIND_CLONE, 0 } } },
	/* musl's: mov x8, #SYS_clone; svc; cbz x0, child; ret; ldp x1, x0, [sp], #16; blr x1 */
	{ PATTERN(WORD(0xd2801b88), WORD(0xd4000001), WORD(0xb4000040), WORD(0xd65f03c0),
		  WORD(0xa8c103e1), WORD(0xd63f0020)),
	  .strokes = { { 8, 12, UNWIND_KIND_CLONE, 0 }, { 16, 32, UNWIND_KIND_ROOT, 0 } } },
	/* Boost.Context's: adr x1, finish; str x1, [x0, #N]; ret; finish: mov x0, #0; bl _exit */
	{ PATTERN(WORD(0x10000061), 0x01, ANY, 0, 0xf9, WORD(0xd65f03c0), WORD(0xd2800000)),
	  .strokes = { { 11, 20, UNWIND_KIND_ROOT, 0 } } },
#endif
};

static bool matches(const struct landmark *landmark, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < landmark->size; i++)
		if (i == size || (landmark->pattern[i] != ANY && landmark->pattern[i] != bytes[i]))
			return false;
	return true;
}

bool landmarks__is_signal_trampoline(const struct elf_file *file, uint64_t file_offset)
{
	const struct landmark *trampoline = &landmarks[0];
	uint8_t bytes[ARRAY_SIZE(trampoline->pattern)];

	return !elf_file__read(file, file_offset, bytes, trampoline->size) &&
	       matches(trampoline, bytes, trampoline->size);
}

/* The last byte of a no-op or of a trap. */
static bool ends_padding(uint8_t byte)
{
	if (ARCH_X86_64)
		return byte == 0x00 || byte == 0x90 || byte == 0xcc;
	return byte == 0x00 || byte == 0xd5;
}

/* How many of the bytes before a landmark that is returned to go with it. */
static size_t lead_in(const struct landmark *landmark, const uint8_t *at, size_t available)
{
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };

	if (!landmark->has_no_padding)
		return available && ends_padding(at[-1]);
	if (available > sizeof(endbr64) &&
	    memcmp(at - sizeof(endbr64), endbr64, sizeof(endbr64)) == 0)
		return sizeof(endbr64) + 1;
	return available > 0;
}

static struct unwind_rule rule_of(const struct stroke *stroke)
{
	struct frame_shape shape = frame_shape__at_entry();
	struct unwind_rule rule = { 0 };

	shape.depth += stroke->pushed;
	if (stroke->kind == UNWIND_KIND_OFFSET || stroke->kind == UNWIND_KIND_CLONE)
		rule = frame_shape__to_rule(&shape);
	rule.kind = stroke->kind;
	return rule;
}

typedef uint8_t byte_row __attribute__((vector_size(16), aligned(1), may_alias));

/*
 * Skips to where the landmark may start, by three of its bytes at 16 places at once. Every byte of
 * code passes through here, and memmem() is several times slower for so short a pattern.
 */
static const uint8_t *skip_ahead(const struct landmark *landmark, const uint8_t *at,
				 const uint8_t *end)
{
	size_t last = landmark->size - 1;
	uint8_t wanted[] = { landmark->pattern[0], landmark->pattern[1], landmark->pattern[last] };

	for (; (size_t)(end - at) >= last + sizeof(byte_row); at += sizeof(byte_row)) {
		byte_row hits = (byte_row)((*(const byte_row *)at == wanted[0]) &
					   (*(const byte_row *)(at + 1) == wanted[1]) &
					   (*(const byte_row *)(at + last) == wanted[2]));
		uint64_t halves[2];

		memcpy(halves, &hits, sizeof(halves));
		if (halves[0])
			return at + __builtin_ctzll(halves[0]) / 8;
		if (halves[1])
			return at + 8 + __builtin_ctzll(halves[1]) / 8;
	}
	return at;
}

static void paint_landmark(const struct landmark *landmark, struct cursor code,
			   struct canvas *canvas)
{
	const uint8_t *end = code.bytes + code.size;

	for (const uint8_t *at = code.bytes; (at = skip_ahead(landmark, at, end)) < end; at++) {
		uint64_t address = code.address + (uint64_t)(at - code.bytes);

		if (!matches(landmark, at, (size_t)(end - at)))
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(landmark->strokes); i++) {
			const struct stroke *stroke = &landmark->strokes[i];
			struct code_range range = { address + stroke->start,
						    address + stroke->end };
			struct unwind_rule rule = rule_of(stroke);

			if (!i && landmark->is_returned_to)
				range.start -= lead_in(landmark, at, (size_t)(at - code.bytes));
			canvas__paint(canvas, range, &rule);
			canvas__add_part(canvas, range, address);
		}
	}
}

void landmarks__paint(struct file_window *code, struct canvas *canvas)
{
	uint64_t start =
		canvas->range.start - MIN(REACH, canvas->range.start - code->extent.address);
	struct cursor bytes = file_window__read(code, start, canvas->range.end + REACH - start);

	for (size_t i = 0; i < ARRAY_SIZE(landmarks) && bytes.size; i++)
		paint_landmark(&landmarks[i], bytes, canvas);
}

/*
 * A stub gives itself away by calling with no regard for a return address. It ends at a jump, at a
 * trap, or at the function that it has called.
 */
static uint64_t end_of_stub(struct file_window *code, uint64_t address)
{
	struct frame_shape shape = frame_shape__at_entry();
	uint64_t first_call_end = 0, callee = 0;

	for (int step = 0; step < MAX_ENTRY_STEPS; step++) {
		struct insn insn = insn__decode(file_window__read(code, address, INSN_MAX_SIZE));

		frame_shape__apply(&shape, &insn);
		address += insn.size;
		if (insn.flow == INSN_CALL && !first_call_end) {
			if (shape.has_frame_pointer || frame_shape__may_call(&shape))
				return 0;
			first_call_end = address;
			callee = insn.target;
		}
		if (first_call_end && (address == callee || insn.flow == INSN_TRAP ||
				       (insn.flow == INSN_JUMP && !insn.target)))
			return address;
		if (insn.flow != INSN_NEXT && insn.flow != INSN_PADDING && insn.flow != INSN_CALL)
			break;
	}
	return first_call_end;
}

void landmarks__paint_entry(struct file_window *code, uint64_t entry, struct canvas *canvas)
{
	const struct unwind_rule root = { .kind = UNWIND_KIND_ROOT };

	if (!entry || entry >= canvas->range.end ||
	    entry + MAX_ENTRY_STEPS * (uint64_t)INSN_MAX_SIZE <= canvas->range.start)
		return;

	struct code_range stub = { entry, end_of_stub(code, entry) };

	canvas__paint(canvas, stub, &root);
	canvas__add_part(canvas, stub, entry);
}

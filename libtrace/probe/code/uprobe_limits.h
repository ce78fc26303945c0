/* The instructions on which x86's uprobes must not, or cannot, be placed. */
#pragma once

#include "libtrace/probe/code/code_reader.h"

/*
 * The kernel takes a VEX or EVEX instruction for the plain one of the same opcode. So it refuses
 * some, and emulates others as jumps, which loses the instruction: memset would store the wrong
 * byte.
 *
 * How far into a function its entry's probe must go, which is nearly always 0; -1 if no place is
 * both safe and passed once by each call. What is skipped changes no integer register.
 */
int uprobe_limits__safe_distance(const struct elf_file *elf, uint64_t address);

/*
 * x86 emulates pushes and jumps, and single-steps the rest at three times the cost. How far into a
 * function the first such lies, if what comes before it changes only the flags; else 0.
 */
int uprobe_limits__cheap_distance(struct code_reader *reader, const struct elf_file *elf,
				  uint64_t address);

/*
 * By offset in the file; false where only the kernel can say. One such place spoils a whole link,
 * and it takes a second to find it by asking.
 */
bool uprobe_limits__is_refused(const struct elf_file *elf, uint64_t offset);

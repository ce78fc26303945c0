/*
 * x86's uprobes take a VEX or EVEX instruction for the plain one of the same opcode. So they refuse
 * some, and emulate others as jumps, which loses the instruction: memset would store the wrong
 * byte.
 */
#pragma once

#include "libtrace/probe/code/code_reader.h"

/*
 * How far into a function its entry's probe must go, which is nearly always 0; -1 if no place is
 * both safe and passed once by each call. What is skipped changes no integer register.
 */
int vector_entry__distance(const struct elf_file *elf, uint64_t address);

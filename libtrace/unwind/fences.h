/*
 * A fence is a function's start that can be told from its bytes alone: aligned, after the traps
 * that fill the space between functions, and making a frame at once. No function lies across one,
 * so the code between two can be followed by itself. Only x86-64 has them.
 */
#pragma once

#include "libtrace/unwind/canvas.h"
#include "libtrace/unwind/file_window.h"

/* Whether the address is in the code, aligned, and after that many traps. */
bool fences__follows_fill(struct cursor code, uint64_t address, size_t traps);
bool fences__is_at(struct cursor code, uint64_t address);

/* Widens the range to the nearest fences. False if either lies outside the limits. */
bool fences__enclose(struct file_window *code, struct code_range limits, struct code_range *range);

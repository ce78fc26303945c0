/*
 * Where loaded BPF programs end. kallsyms gives no sizes, so it alone would name code that has been
 * unloaded after the program below it.
 */
#pragma once

#include "libtrace/base/table.h"
#include "libtrace/profile/frame.h"

#define BPF_EXTENTS TABLE_OF(uint64_t, uint32_t)

/* Whether a kernel frame lies past the end of the program that it is named after. */
bool bpf_extents__refute(struct table *extents, const struct frame *frame);

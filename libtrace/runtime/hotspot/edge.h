/* Finds where a codelet of HotSpot's interpreter builds its frame, or takes it down. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "bpf/abi/runtime/runtime.h"

/* The edge's addresses are offsets in the codelet. */
bool hotspot_edge__find(const uint8_t *code, size_t size, bool is_entry, struct hotspot_edge *edge);

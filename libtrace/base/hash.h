#pragma once

#include <stddef.h>
#include <stdint.h>

/* Seeded afresh in each run, so that a target cannot plant colliding names. */
uint64_t hash__bytes(const void *data, size_t size);

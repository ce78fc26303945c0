// cc: musl-gcc
// flags: -static -s -fno-asynchronous-unwind-tables

/* Only CFI describes a realigned frame. */
#define FIRST_STAGE sort_and_print
#include "tests/workloads/unwind_tour.h"

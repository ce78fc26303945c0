// cc: musl-gcc
// flags: -static -s -fno-asynchronous-unwind-tables
#include "tests/workloads/unwind_tour.h"

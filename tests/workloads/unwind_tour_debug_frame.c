// flags: -static -fno-asynchronous-unwind-tables -fno-unwind-tables
#include "tests/workloads/unwind_tour.h"

// flags: -Wl,-z,lazy
#include "tests/workloads/unwind_tour.h"

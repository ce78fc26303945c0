// cc: musl-gcc
#include "tests/workloads/unwind_tour.h"

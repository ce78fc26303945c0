// cc: gcc
// flags: -static -ljemalloc -lm
#include "tests/workloads/leaky.h"

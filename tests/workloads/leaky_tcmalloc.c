// cc: gcc
// flags: -l:libtcmalloc_minimal.a -lstdc++ -lm
#include "tests/workloads/leaky.h"

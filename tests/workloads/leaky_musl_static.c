// cc: musl-gcc
// flags: -static
#include "tests/workloads/leaky.h"

// cc: musl-gcc
#include "tests/workloads/leaky.h"

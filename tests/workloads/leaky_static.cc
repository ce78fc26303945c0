// flags: -static
#include "tests/workloads/leaky.h"

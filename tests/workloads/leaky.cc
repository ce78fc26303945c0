#include "tests/workloads/leaky.h"

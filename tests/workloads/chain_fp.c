// flags: -fno-omit-frame-pointer
#include "tests/workloads/chain.c" // NOLINT(bugprone-suspicious-include)

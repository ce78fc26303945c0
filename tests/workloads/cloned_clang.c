// cc: clang
/* clang changes the same functions, and leaves their names alone. */
#include "tests/workloads/cloned.c" // NOLINT(bugprone-suspicious-include)

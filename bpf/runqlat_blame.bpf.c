/* runqlat's programs, with each wait also split among those who held the CPU. */
#define KEEPS_HISTORY true

#include "bpf/runqlat.bpf.c" // NOLINT(bugprone-suspicious-include)

/* The same events, with stacks. */
#define EVENT_STACKS

#include "bpf/runqslower.bpf.c" // NOLINT(bugprone-suspicious-include)

/* The same events, with stacks. */
#define EVENT_STACKS

#include "bpf/opensnoop.bpf.c" // NOLINT(bugprone-suspicious-include)

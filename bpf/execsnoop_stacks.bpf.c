/* The same events, with stacks. */
#define EVENT_STACKS

#include "bpf/execsnoop.bpf.c" // NOLINT(bugprone-suspicious-include)

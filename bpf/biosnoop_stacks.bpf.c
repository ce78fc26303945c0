/* The same events, with stacks. */
#define EVENT_STACKS

#include "bpf/biosnoop.bpf.c" // NOLINT(bugprone-suspicious-include)

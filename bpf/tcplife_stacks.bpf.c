/* The same events, with stacks. */
#define EVENT_STACKS

#include "bpf/tcplife.bpf.c" // NOLINT(bugprone-suspicious-include)

#pragma once

#include "bpf/abi/sched/tstates.h"

/* What each system call of this architecture waits for. */
extern const struct call_kinds native_call_kinds;

/* Sets up bpf/runqlat.bpf.c, for any tool that opens its skeleton. */
#pragma once

#include <bpf/libbpf.h>

/* The scheduler's accounts where it keeps them and trace_wakeups is not set, else timestamps. */
void run_queue__choose_programs(const struct bpf_object *object, bool trace_wakeups);

/* The user side of bpf/unwanted.bpf.c. */
#pragma once

#include <bpf/libbpf.h>

#include "libtrace/sys/counters.h"

/* Before loading. False, with the program left out, if the kernel gives no reasons for drops. */
bool unwanted__configure(const struct bpf_object *object);
/* Adds a row for each interface of this network namespace that has had such frames. */
void unwanted__read(const struct bpf_object *object, struct counters *frames);

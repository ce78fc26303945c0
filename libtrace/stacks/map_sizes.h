/* Keeps a capture's maps from taking memory for CPUs and runtimes that are not there. */
#pragma once

#include "libtrace/stacks/capture.h"

/* Before the object is loaded. */
void stack_maps__size(const struct stacks_bpf *bpf);

/*
 * The runtimes. For a NAME, every one has a `struct runtime NAME_runtime` in its folder of
 * libtrace/runtime/, and is in one of the other lists or both. Its NAME_step.h is included by
 * chain_steps.h or jit_steps.h, which say what it must define.
 */
#pragma once

#include "bpf/abi/runtime/cpython_layout.h"
#include "bpf/abi/runtime/hotspot_layout.h"

#define EACH_RUNTIME(X) X(cpython) X(hotspot)
/* These link their frames in a chain, which is read by a file's `struct NAME_layout`. */
#define EACH_CHAIN_RUNTIME(X) X(cpython)
/* These keep frames on the native stack, which are stepped by a `struct NAME_process`. */
#define EACH_JIT_RUNTIME(X) X(hotspot)

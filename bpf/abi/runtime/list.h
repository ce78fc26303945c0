/*
 * The runtimes. For a NAME, every one has a `struct runtime NAME_runtime` in its folder of
 * libtrace/runtime/, and is in one or more of the other lists. What its steps must define is in
 * chain_steps.h, jit_steps.h and stepped_frame.h.
 */
#pragma once

#include "bpf/abi/runtime/cpython_layout.h"
#include "bpf/abi/runtime/hotspot_layout.h"
#include "bpf/abi/runtime/perl_layout.h"
#include "bpf/abi/runtime/php_layout.h"
#include "bpf/abi/runtime/ruby_layout.h"
#include "bpf/abi/runtime/v8_layout.h"

/* Recordings hold these numbers. */
enum runtime_kind {
	RUNTIME_NONE,
	RUNTIME_KIND_cpython,
	RUNTIME_KIND_hotspot,
	RUNTIME_KIND_php,
	RUNTIME_KIND_v8,
	RUNTIME_KIND_ruby,
	RUNTIME_KIND_perl,
};

#define EACH_RUNTIME(X) X(cpython) X(hotspot) X(php) X(v8) X(ruby) X(perl)
/* These link their frames in a chain, which is read by a file's `struct NAME_layout`. */
#define EACH_CHAIN_RUNTIME(X) X(cpython) X(php) X(ruby) X(perl)
/* These keep frames on the native stack, which are stepped by a `struct NAME_process`. */
#define EACH_JIT_RUNTIME(X) X(hotspot) X(php) X(ruby)
/* These leave such frames to the unwinder, and name them by one: see stepped_frame.h. */
#define EACH_NAMING_RUNTIME(X) X(v8)

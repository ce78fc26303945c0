/*
 * The runtimes. For a NAME, every one has a `struct runtime NAME_runtime` in its folder of
 * libtrace/runtime/, and is in one of the other lists or both. Its NAME_step.h is included by
 * chain_steps.h or jit_steps.h, which say what it must define.
 */
#pragma once

#include "bpf/abi/runtime/cpython_layout.h"
#include "bpf/abi/runtime/hotspot_layout.h"

#if __has_include("bpf/abi/runtime/php_layout.h")
#include "bpf/abi/runtime/php_layout.h"
#define WITH_PHP(X) X(php)
#else
#define WITH_PHP(X)
#endif
#if __has_include("bpf/abi/runtime/v8_layout.h")
#include "bpf/abi/runtime/v8_layout.h"
#define WITH_V8(X) X(v8)
#else
#define WITH_V8(X)
#endif
#if __has_include("bpf/abi/runtime/ruby_layout.h")
#include "bpf/abi/runtime/ruby_layout.h"
#define WITH_RUBY(X) X(ruby)
#else
#define WITH_RUBY(X)
#endif
#if __has_include("bpf/abi/runtime/ruby_jit_step.h")
#define WITH_YJIT(X) X(ruby)
#else
#define WITH_YJIT(X)
#endif
#if __has_include("bpf/abi/runtime/perl_layout.h")
#include "bpf/abi/runtime/perl_layout.h"
#define WITH_PERL(X) X(perl)
#else
#define WITH_PERL(X)
#endif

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

#define EACH_RUNTIME(X) X(cpython) X(hotspot) WITH_PHP(X) WITH_V8(X) WITH_RUBY(X) WITH_PERL(X)
/* These link their frames in a chain, which is read by a file's `struct NAME_layout`. */
#define EACH_CHAIN_RUNTIME(X) X(cpython) WITH_PHP(X) WITH_RUBY(X) WITH_PERL(X)
/* These keep frames on the native stack, which are stepped by a `struct NAME_process`. */
#define EACH_JIT_RUNTIME(X) X(hotspot) WITH_PHP(X) WITH_YJIT(X)
/* These leave such frames to the unwinder, and name them by one: see stepped_frame.h. */
#define EACH_NAMING_RUNTIME(X) WITH_V8(X)

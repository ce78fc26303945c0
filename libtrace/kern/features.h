/* What the running kernel offers, from its BTF or by probing. */
#pragma once

#include <bpf/libbpf.h>
#include <stdbool.h>

#include "libtrace/kern/btf_index.h"

/* The kernel's types, read on first use; NULL if it has none. */
struct btf_index *features__types(void);
/* The same, loaded whole. That takes megabytes, so it is only for following types far. */
const struct btf *features__btf(void);
/* The session calls it once the programs are loaded. */
void features__release_btf(void);

/* As btf_index__read(), or NULL if there is no such type. */
struct btf_type *features__read_type(const char *name, __u32 kind);
/* A name in such a type. Good until the next one is read. */
const char *features__name(__u32 offset);

/* How many arguments a tracepoint passes, or -ENOENT. */
int features__tracepoint_arguments(const char *name);
/* For a program on a tracepoint that only some kernels have. */
bool features__has_hook_of(const struct bpf_program *program);
bool features__has_function(const char *name);
bool features__has_field(const char *structure, const char *field);
/* Whether tasks have the figures of /proc/PID/schedstat, and lead to their run queue's clock. */
bool features__keeps_sched_info(void);
bool features__has_kprobes(void);
/* For tracing programs. */
bool features__has_task_storage(void);

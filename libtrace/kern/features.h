/* What the running kernel offers, from its BTF or by probing. */
#pragma once

#include <bpf/btf.h>
#include <stdbool.h>

/* Loaded on first use; NULL if the kernel has none. */
const struct btf *features__btf(void);
/* The session calls it once the programs are loaded, since BTF takes megabytes. */
void features__release_btf(void);

/* How many arguments a tracepoint passes, or -ENOENT. */
int features__tracepoint_arguments(const char *name);
bool features__has_function(const char *name);
bool features__has_field(const char *structure, const char *field);
/* Whether tasks have the figures of /proc/PID/schedstat, and lead to their run queue's clock. */
bool features__keeps_sched_info(void);
bool features__has_kprobes(void);
/* For tracing programs. */
bool features__has_task_storage(void);

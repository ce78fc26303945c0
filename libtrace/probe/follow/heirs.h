/*
 * A fork copies a process's breakpoints. Under a perf event the kernel removes each from the child
 * at its first hit, but under a multi-uprobe link the child would trap until the run's end.
 */
#pragma once

#include "libtrace/session/session.h"
#include "libtrace/probe/attach/attach.h"

struct heirs {
	struct session *session;
	struct probe_links *links;
	const struct probe_plan *plan;
	const struct bpf_object *object;
};

/* Before loading. Has such children cleaned within a second, if the run can have any. */
void heirs__watch(struct heirs *heirs);

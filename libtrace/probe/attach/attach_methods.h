/* Each way of attaching, for attach.c. Failures are negative errnos, and are not reported. */
#pragma once

#include "libtrace/probe/attach/attach.h"

/* A kprobe goes after it. */
#define LANDING_PAD_BYTES 4

struct placement {
	const struct probe_point *point;
	uint32_t site;
	bool is_refused;
};

struct attaching {
	struct attacher *attacher;
	const struct probe_side *side;
	struct attach_request request;
	int idle_program_fd; /* if above 0, it takes the place of the real one */
	size_t total, settled, failures;
	uint64_t progress_due_ns;
	int first_err;
	const char *first_failed;
};

struct bpf_program *attacher__program(const struct attacher *attacher,
				      const struct probe_side *side, enum attach_method method);
/* Points of the same file and process, or of the kernel, in one link; less the refused ones. */
int attaching__together(struct attaching *job, const struct placement *run, size_t run_length);
int attaching__alone(struct attaching *job, const struct placement *placement);
/* Puts kernel functions in one event, and marks those that it could not as refused. */
void attaching__share_kprobes(struct attaching *job, struct placement *run, size_t count);

/* The probe for retransmissions that never left the host, where the tracepoint omits them. */
#pragma once

#include "libtrace/session/session.h"

struct failed_sends {
	struct bpf_program *program;
	int link_fd; /* negative for none */
};

/* Before session__start(). A kernel that refuses the probe goes without it. */
void failed_sends__join(struct failed_sends *probe, struct session *session,
			const struct bpf_object *object, bool is_needed);
/* Safe on any thread, and more than once. */
void failed_sends__detach(struct failed_sends *probe);

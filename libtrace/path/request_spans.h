/* Requests as spans: those that end late, and those that are still open. */
#pragma once

#include "libtrace/net/requests.h"
#include "libtrace/path/spans.h"

struct request_spans_bpf {
	struct requests_bpf requests;
	struct triggers_bpf triggers;
	struct loss_bpf loss;
	const volatile struct recording *recording;
};
#define REQUEST_SPANS_BPF(s)                                                                       \
	((struct request_spans_bpf){ REQUESTS_BPF(s), TRIGGERS_BPF(s), LOSS_BPF(s),                \
				     &(s)->bss->recording })

/* Makes the parts. */
void request_spans__new(struct session *session, struct request_spans_bpf bpf,
			struct recorder *recorder, const struct recorder_options *options,
			const struct request_options *request_options);

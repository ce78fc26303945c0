/* Joins the histograms that reqlat's BPF keeps, and the open requests, into a report's lines. */
#pragma once

#include "bpf/abi/net/reqlat.h"
#include "libtrace/hist/histograms.h"
#include "libtrace/net/requests.h"

/* Adds `port` or `socket`, for a client `peer`, then `protocol` and any `op` and `path`. */
void request_group__label(union reqlat_group group, const struct requests *requests,
			  struct pool *strings, struct labels *labels);
const char *request_group__protocol(union reqlat_group group);
/* NULL where there is none. */
const char *request_group__verb(union reqlat_group group);

/* Makes the part that reports. The session's writers must take a struct hist_report. */
void request_lines__new(struct session *session, struct hist_bpf bpf, struct requests *requests,
			const struct request_options *options, bool per_op,
			const struct hist_options *hist_options);

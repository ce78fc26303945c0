/* What a list of slow requests cannot hold. A hung server must not look idle. */
#pragma once

#include "libtrace/kern/loss.h"
#include "libtrace/net/requests.h"

struct unlisted_requests {
	uint64_t slower_ns;
	uint64_t doubtful, untimed;
};

/* Returns whether it is a connection that gives no sure request. Then it has been counted. */
bool unlisted_requests__take(struct unlisted_requests *unlisted, const struct open_request *open);
/* Warns of each kind, and of lost requests. Returns the same in one text, or NULL; free it. */
char *unlisted_requests__warn(const struct unlisted_requests *unlisted, struct loss_bpf loss);

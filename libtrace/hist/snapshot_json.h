/* Reads one snapshot from JSON, as hist_json__write() made it. */
#pragma once

#include "libtrace/base/pool.h"
#include "libtrace/hist/snapshot.h"

struct json_t;

/*
 * Fills a zeroed snapshot, with strings from the pool; the caller frees its histogram in any case.
 * Returns 0, -EPROTONOSUPPORT for a later schema, or -EBADMSG and the key at fault.
 */
int snapshot_json__parse(const struct json_t *object, struct pool *pool, struct snapshot *snapshot,
			 const char **ret_key);

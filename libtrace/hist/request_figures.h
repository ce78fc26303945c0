/* What a snapshot of requests holds besides their durations. */
#pragma once

#include <stdio.h>

#include "libtrace/io/json.h"
#include "libtrace/io/prom.h"

/* All zeroes is none, as in the other tools' snapshots. */
struct request_figures {
	bool exist;
	bool hides_errors; /* some replies could not be judged, so `errors` is only those seen */
	uint64_t errors;
	uint64_t aborted;  /* of the errors, those closed or reset before the reply was whole */
	uint64_t unjudged; /* answered, with nothing to tell whether they failed */
	uint64_t queued_sum_ns, queued_max_ns; /* from arrival until the request was read */

	/* At the interval's end. After a merge, the most that one host had at the end of any. */
	uint64_t pending, oldest_pending_ns;
	/* Connections where the client spoke last, before the trace. They may only be idle. */
	uint64_t maybe_pending, oldest_maybe_pending_ns;
	uint64_t untimed; /* connections whose traffic is not in turns */

	/* While merging, the sums over the interval that came last. */
	uint64_t last_end_ns, last_pending, last_maybe_pending, last_untimed;
};

/* The lines of an interval, which ended at end_ns, must come together. 0 or -EOVERFLOW. */
int request_figures__merge(struct request_figures *into, const struct request_figures *from,
			   uint64_t end_ns);

/* Each writes nothing where there are none. */
void request_figures__write_text(const struct request_figures *figures, uint64_t sum_ns, FILE *out);
void request_figures__write_json(const struct request_figures *figures, struct json *json);
/* `measure` is what follows "tracewell_" in the names. With no group it adds no series. */
void request_figures__add_metrics(const struct request_figures *figures, uint64_t count,
				  const char *measure, const struct labels *group,
				  const struct labels *fixed, struct prom *prom);

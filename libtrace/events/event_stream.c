#include "libtrace/events/event_stream.h"

#include "libtrace/base/clock.h"
#include "libtrace/sys/timens.h"

#define FLUSH_PERIOD_NS (50 * NSEC_PER_MSEC)

static int flush(void *output)
{
	return output__flush(output);
}

int event_stream__keep_flushing(struct session *session)
{
	return session__every(session, FLUSH_PERIOD_NS, flush, session__output(session));
}

uint64_t event_stream__wall_ns(uint64_t kernel_ns)
{
	return clock__wall_ns() - (timens__kernel_now_ns() - kernel_ns);
}

#include "libtrace/session/ring.h"

#include <bpf/bpf.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"

#define POLL_PERIOD_NS (100 * NSEC_PER_MSEC)
/* Stops ring_buffer__consume(), which otherwise runs for as long as records keep coming. */
#define ENOUGH (-EOWNERDEAD)

struct ring {
	struct session *session;
	struct ring_buffer *buffer;
	ring_handler *handler;
	void *context;
	size_t capacity, consumed; /* bytes */
	bool yields;		   /* to the end of the run */
};

static int on_record(void *context, void *record, size_t size)
{
	struct ring *ring = context;
	int err = ring->handler(ring->context, record, size);

	ring->consumed += size + BPF_RINGBUF_HDR_SZ;
	if (err < 0)
		return err;
	return ring->consumed > ring->capacity ||
			       (ring->yields && session__is_ending(ring->session))
		       ? ENOUGH
		       : 0;
}

static int consume(struct ring *ring, bool yields)
{
	ring->yields = yields;
	ring->consumed = 0;

	int result = ring_buffer__consume(ring->buffer);

	return result == ENOUGH ? 0 : MIN(result, 0);
}

int ring__drain(struct ring *ring)
{
	return consume(ring, false);
}

static int on_ready(void *context)
{
	return consume(context, true);
}

struct ring *ring__new(struct session *session, int map_fd, ring_handler *handler, void *context)
{
	OWNED(ring) *ring = MEM_NEW(struct ring);
	struct bpf_map_info info = {};
	__u32 info_size = sizeof(info);

	if (bpf_obj_get_info_by_fd(map_fd, &info, &info_size) ||
	    !(ring->buffer = ring_buffer__new(map_fd, on_record, ring, NULL))) {
		log_errno(-errno, "cannot map the ring buffer");
		return NULL;
	}
	ring->session = session;
	ring->handler = handler;
	ring->context = context;
	ring->capacity = info.max_entries;
	if (session__watch(session, map_fd, on_ready, ring) ||
	    session__every(session, POLL_PERIOD_NS, on_ready, ring))
		return NULL;
	return TAKE_PTR(ring);
}

void ring__free(struct ring *ring)
{
	if (!ring)
		return;
	ring_buffer__free(ring->buffer);
	free(ring);
}

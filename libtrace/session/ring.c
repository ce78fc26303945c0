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
	struct bpf_map *map;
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

static int on_loaded(void *self)
{
	struct ring *ring = self;
	int fd = bpf_map__fd(ring->map);

	ring->capacity = bpf_map__max_entries(ring->map);
	ring->buffer = ring_buffer__new(fd, on_record, ring, NULL);
	if (!ring->buffer)
		return log_errno(-errno, "cannot map the ring buffer");
	session__watch(ring->session, fd, on_ready, ring);
	session__every(ring->session, POLL_PERIOD_NS, on_ready, ring);
	return 0;
}

static void on_free(void *self)
{
	struct ring *ring = self;

	ring_buffer__free(ring->buffer);
	free(ring);
}

struct ring *ring__open(struct session *session, struct bpf_map *map, ring_handler *handler,
			void *context)
{
	static const struct part part = { .loaded = on_loaded, .free = on_free };
	struct ring *ring = MEM_NEW(struct ring);

	*ring = (struct ring){
		.session = session, .map = map, .handler = handler, .context = context
	};
	return session__own(session, &part, ring);
}

#include "libtrace/probe/follow/user_calls.h"

#include <bpf/bpf.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/object.h"
#include "libtrace/session/ring.h"
#include "libtrace/probe/follow/abandoned_calls.h"
#include "libtrace/probe/follow/return_sites.h"

#define MAX_CALLS_ON_DEMAND 131072
#define MAX_LOOPING_THREADS 4096
#define SWEEP_PERIOD_NS (2 * NSEC_PER_SEC)

struct user_calls {
	struct session *session;
	const struct bpf_object *object;
	struct return_sites *return_sites;
	struct ring *ring;
};

static int on_new_caller(void *context, const void *record, size_t size)
{
	struct user_calls *calls = context;

	if (size >= sizeof(struct user_caller) && !session__is_last_report(calls->session))
		return_sites__add(calls->return_sites, record);
	return 0;
}

static void on_gone(void *context, uint32_t tgid)
{
	return_sites__forget(context, tgid);
}

static int on_tick(void *context)
{
	const struct user_calls *calls = context;

	abandoned_calls__collect(calls->object, false);
	return 0;
}

static int on_loaded(void *context)
{
	struct user_calls *calls = context;

	calls->ring = ring__new(calls->session, object__map_fd(calls->object, "new_callers"),
				on_new_caller, calls);
	return calls->ring ? session__every(calls->session, SWEEP_PERIOD_NS, on_tick, calls)
			   : -errno;
}

static int on_stopped(void *context)
{
	const struct user_calls *calls = context;
	size_t open = abandoned_calls__collect(calls->object, true);

	if (open)
		log_note("%zu calls had not ended when the trace did, and are not shown", open);
	return 0;
}

struct user_calls *user_calls__new(struct session *session, const struct probe_plan *plan,
				   struct probe_links *links, struct follower *follower,
				   const struct bpf_object *object)
{
	static const struct session_hooks hooks = { .loaded = on_loaded, .stopped = on_stopped };
	const struct probe_config *config = &plan->config;
	bool is_used = config->pairing == PAIR_FRAME || config->pairing == PAIR_GOROUTINE;

	object__resize_map(object, "new_callers", (uint32_t)getpagesize() * (is_used ? 8 : 1));
	if (!is_used || !config->max_level)
		object__resize_map(object, "user_nestings", 1);
	if (!is_used) {
		object__resize_map(object, "user_calls",
				   config->skips_loops ? MAX_LOOPING_THREADS : 1);
		object__resize_map(object, "known_callers", 1);
		return NULL;
	}
	/* Where entries can be allocated on demand, room for a large Go service costs little. */
	if (features__has_function("bpf_mem_cache_alloc")) {
		object__resize_map(object, "user_calls", MAX_CALLS_ON_DEMAND);
		bpf_map__set_map_flags(bpf_object__find_map_by_name(object, "user_calls"),
				       BPF_F_NO_PREALLOC);
	}

	struct user_calls *calls = MEM_NEW(struct user_calls);

	*calls = (struct user_calls){ .session = session,
				      .object = object,
				      .return_sites = return_sites__new(plan, links, object) };
	follower__on_gone(follower, on_gone, calls->return_sites);
	session__hook(session, &hooks, calls);
	return calls;
}

void user_calls__free(struct user_calls *calls)
{
	if (!calls)
		return;
	ring__free(calls->ring);
	return_sites__free(calls->return_sites);
	free(calls);
}

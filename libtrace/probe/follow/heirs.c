#include "libtrace/probe/follow/heirs.h"

#include <bpf/bpf.h>

#include "libtrace/base/clock.h"
#include "libtrace/kern/object.h"

#define MAX_HEIRS 1024
#define PERIOD_NS (500 * NSEC_PER_MSEC)

static int on_tick(void *context)
{
	const struct heirs *heirs = context;
	int map_fd = object__map_fd(heirs->object, "heirs");
	size_t count = 0;

	for (uint32_t tgid; count < MAX_HEIRS && !bpf_map_get_next_key(map_fd, NULL, &tgid);
	     count++)
		bpf_map_delete_elem(map_fd, &tgid);
	if (count)
		probe_links__sweep(heirs->links, heirs->plan, heirs->object);
	return 0;
}

static int on_attached(void *context)
{
	return session__every(((struct heirs *)context)->session, PERIOD_NS, on_tick, context);
}

void heirs__watch(struct heirs *heirs)
{
	static const struct session_hooks hooks = { .attached = on_attached };
	static const char *const programs[] = { "heirs_on_fork", "heirs_on_exec", "heirs_on_exit" };
	const struct probe_plan *plan = heirs->plan;
	bool is_needed = false;

	for (size_t i = 0; i < plan->side_count; i++)
		is_needed |= plan->sides[i].method == ATTACH_UPROBES &&
			     plan->sides[i].points->all.items[0].tgid;
	for (size_t i = 0; i < ARRAY_SIZE(programs); i++)
		object__enable_program(heirs->object, programs[i], is_needed);
	object__resize_map(heirs->object, "heirs", is_needed ? MAX_HEIRS : 1);
	if (is_needed)
		session__hook(heirs->session, &hooks, heirs);
}

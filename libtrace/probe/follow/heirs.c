#include "libtrace/probe/follow/heirs.h"

#include <bpf/bpf.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"

#define MAX_HEIRS 1024
#define PERIOD_NS (500 * NSEC_PER_MSEC)

struct heirs {
	struct attacher *attacher;
	const struct bpf_map *map;
};

static int on_tick(void *context)
{
	const struct heirs *heirs = context;
	int map_fd = bpf_map__fd(heirs->map);
	size_t count = 0;

	for (uint32_t tgid; count < MAX_HEIRS && !bpf_map_get_next_key(map_fd, NULL, &tgid);
	     count++)
		bpf_map_delete_elem(map_fd, &tgid);
	if (count)
		attacher__sweep(heirs->attacher);
	return 0;
}

void heirs__watch(struct attacher *attacher, struct heirs_bpf bpf)
{
	static const struct part part = { .free = free };
	struct heirs heirs = { attacher, bpf.heirs };
	bool is_needed = false;

	FOR_EACH_SIDE(attacher->plan, side)
		is_needed |= side->method == ATTACH_UPROBES && side->points->all.items[0].tgid;
	for (size_t i = 0; i < ARRAY_SIZE(bpf.programs); i++)
		bpf_program__set_autoload(bpf.programs[i], is_needed);
	bpf_map__set_max_entries(bpf.heirs, is_needed ? MAX_HEIRS : 1);
	if (is_needed)
		session__every(
			attacher->session, PERIOD_NS, on_tick,
			session__own(attacher->session, &part, mem__copy(&heirs, sizeof(heirs))));
}

#include "libtrace/stacks/perf_map_watch.h"

#include <bpf/bpf.h>

#include "libtrace/base/clock.h"

#define POLL_PERIOD_NS (100 * NSEC_PER_MSEC)

static void publish(const void *context, uint32_t tgid, int fd, uint64_t listing)
{
	const struct perf_maps_bpf *bpf = context;
	struct perf_map_entry entry = { tgid, fd, listing };
	LIBBPF_OPTS(bpf_test_run_opts, run, .ctx_in = &entry, .ctx_size_in = sizeof(entry));

	if (fd < 0)
		bpf_map_delete_elem(bpf_map__fd(bpf->by_tgid), &tgid);
	else
		bpf_prog_test_run_opts(bpf_program__fd(bpf->enter), &run);
}

static int poll_maps(void *maps)
{
	perf_maps__poll(maps);
	return 0;
}

void perf_map_watch__start(struct session *session, const struct perf_maps_bpf *bpf,
			   struct perf_maps *maps)
{
	perf_maps__publish_to(maps, publish, bpf);
	VEC_FOR_EACH(&session__options(session)->targets.tgids.ids, tgid)
		perf_maps__follow_if_present(maps, *tgid);
	session__every(session, POLL_PERIOD_NS, poll_maps, maps);
}

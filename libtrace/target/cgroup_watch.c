#include "libtrace/target/cgroup_watch.h"

#include <bpf/bpf.h>

#include "bpf/abi/session/recording.h" /* the skeleton needs these two */
#include "bpf/abi/target/filter.h"
#include "cgroup_watch.skel.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/btf_file.h"
#include "libtrace/kern/core_types.h"
#include "libtrace/kern/load.h"

#define MAX_TARGET_CGROUPS 8192
#define MAX_PLACES 64
/* More than the ring holds. Without a limit, a flood would keep the loop from all else. */
#define MAX_EVENTS_AT_ONCE 1024

struct cgroup_watch {
	struct cgroup_watch_plan plan;
	struct cgroup_watch_bpf *skel;
	struct ring_buffer *ring;
	uint64_t dropped;
	unsigned int handled;
};

static int on_record(void *context, void *record, size_t size)
{
	struct cgroup_watch *watch = context;

	watch->plan.on_event(watch->plan.context, record);
	return ++watch->handled < MAX_EVENTS_AT_ONCE ? 0 : -EAGAIN;
}

int cgroup_watch__new(const struct cgroup_watch_plan *plan, struct cgroup_watch **ret_watch)
{
	LIBBPF_OPTS(bpf_object_open_opts, options,
		    .btf_custom_path = btf_file__path() ?: core_types__path());
	struct cgroup_watch *watch = *ret_watch = MEM_NEW(struct cgroup_watch);
	struct cgroup_watch_bpf *skel = watch->skel = cgroup_watch_bpf__open_opts(&options);

	if (!skel)
		return log_errno(-errno, "cannot open the BPF object");
	watch->plan = *plan;
	for (size_t i = 0; i < ARRAY_SIZE(plan->v1_hierarchies); i++)
		skel->rodata->v1_hierarchies[i] = plan->v1_hierarchies[i];
	if (plan->has_target) {
		bpf_map__set_max_entries(skel->maps.filter_cgroups, MAX_TARGET_CGROUPS);
		bpf_map__set_max_entries(skel->maps.expected_places, MAX_PLACES);
	}

	int err = load__skeleton(LOAD_BPF(skel)) ?: load__attach(skel->skeleton);

	if (err)
		return err;
	watch->ring = ring_buffer__new(cgroup_watch__fd(watch), on_record, watch, NULL);
	return watch->ring ? 0 : log_errno(-errno, "cannot map the ring buffer");
}

void cgroup_watch__free(struct cgroup_watch *watch)
{
	if (!watch)
		return;
	ring_buffer__free(watch->ring);
	cgroup_watch_bpf__destroy(watch->skel);
	free(watch);
}

int cgroup_watch__fd(const struct cgroup_watch *watch)
{
	return bpf_map__fd(watch->skel->maps.cgroup_events);
}

bool cgroup_watch__drain(struct cgroup_watch *watch)
{
	uint64_t before = watch->dropped;

	watch->handled = 0;
	ring_buffer__consume(watch->ring);
	watch->dropped = watch->skel->bss->dropped;
	return watch->dropped != before;
}

int cgroup_watch__set_fd(const struct cgroup_watch *watch)
{
	return bpf_map__fd(watch->skel->maps.filter_cgroups);
}

bool cgroup_watch__admit(struct cgroup_watch *watch, uint64_t key)
{
	return !bpf_map_update_elem(cgroup_watch__set_fd(watch), &key, &(uint8_t){ 1 }, BPF_ANY);
}

void cgroup_watch__expel(struct cgroup_watch *watch, uint64_t key)
{
	bpf_map_delete_elem(cgroup_watch__set_fd(watch), &key);
}

void cgroup_watch__expect(struct cgroup_watch *watch, uint64_t parent_key, const char *name,
			  bool is_expected)
{
	struct cgroup_place place = { .parent_key = parent_key }, old;
	int map_fd = bpf_map__fd(watch->skel->maps.expected_places);
	const uint8_t present = 1;

	snprintf(place.name, sizeof(place.name), "%s", name);
	if (!is_expected) {
		bpf_map_delete_elem(map_fd, &place);
	} else if (bpf_map_update_elem(map_fd, &place, &present, BPF_ANY)) {
		/* It is full of the places of containers that were removed long ago. */
		if (!bpf_map_get_next_key(map_fd, NULL, &old))
			bpf_map_delete_elem(map_fd, &old);
		bpf_map_update_elem(map_fd, &place, &present, BPF_ANY);
	}
}

/* Reports cgroups as they come and go, and admits a named target's before they hold any task. */
#include "bpf/abi/target/cgroup_watch.h"
#include "bpf/lib/target/service.bpf.h"

/* Every other object of the run reads this one. User space sizes both. */
DEFINE_MAP(filter_cgroups, BPF_MAP_TYPE_HASH, u64, u8, 1, 0);
DEFINE_MAP(expected_places, BPF_MAP_TYPE_HASH, struct cgroup_place, u8, 1, 0);
DEFINE_RING(cgroup_events, 1 << 18);

const volatile __u32 v1_hierarchies[2];
__u64 dropped;

static __always_inline bool is_watched(u64 key)
{
	u32 id = CGROUP_KEY_HIERARCHY(key);

	return !id || id == v1_hierarchies[0] || id == v1_hierarchies[1];
}

static __always_inline void send(struct cgroup_event *event)
{
	event->time_ns = bpf_ktime_get_ns();
	if (bpf_ringbuf_output(&cgroup_events, event, sizeof(*event), 0))
		__sync_fetch_and_add(&dropped, 1);
}

SEC("tp_btf/cgroup_mkdir")
int BPF_PROG(on_mkdir, struct cgroup *cgroup)
{
	struct cgroup_event event;
	u8 present = 1;

	__builtin_memset(&event, 0, sizeof(event));
	event.key = cgroup_key(cgroup);
	if (!is_watched(event.key))
		return 0;
	event.place.parent_key = cgroup_key(BPF_CORE_READ(cgroup, self.parent, cgroup));
	bpf_probe_read_kernel_str(event.place.name, sizeof(event.place.name),
				  BPF_CORE_READ(cgroup, kn, name));
	if (bpf_map_lookup_elem(&filter_cgroups, &event.place.parent_key) ||
	    bpf_map_lookup_elem(&expected_places, &event.place))
		event.was_admitted =
			!bpf_map_update_elem(&filter_cgroups, &event.key, &present, BPF_ANY);
	send(&event);
	return 0;
}

SEC("tp_btf/cgroup_rmdir")
int BPF_PROG(on_rmdir, struct cgroup *cgroup)
{
	struct cgroup_event event;

	__builtin_memset(&event, 0, sizeof(event));
	event.key = cgroup_key(cgroup);
	event.is_removed = true;
	if (is_watched(event.key))
		send(&event);
	return 0;
}

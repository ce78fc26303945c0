/*
 * Counts the frames that no protocol took, such as a switch's LLDP. An interface counts them as
 * drops, together with the packets for which it had no room.
 */
#include "vmlinux/netdevice.h"

#include "bpf/abi/use/unwanted.h"
#include "bpf/lib/base.bpf.h"

#define MAX_INTERFACES 4096

const volatile __u32 unwanted_reason, own_netns;

DEFINE_MAP(unwanted_frames, BPF_MAP_TYPE_HASH, struct interface_key, u64, MAX_INTERFACES, 0);

SEC("tp_btf/kfree_skb")
int BPF_PROG(on_drop, struct sk_buff___received *skb, void *location, u32 reason)
{
	if (reason != unwanted_reason)
		return 0;

	struct net_device *device = BPF_CORE_READ(skb, dev);
	struct interface_key key = {};
	u64 none = 0;

	if (BPF_CORE_READ(device, nd_net.net, ns.inum) != own_netns)
		return 0;
	bpf_core_read_str(key.name, sizeof(key.name), &device->name);
	bpf_map_update_elem(&unwanted_frames, &key, &none, BPF_NOEXIST);

	u64 *count = bpf_map_lookup_elem(&unwanted_frames, &key);

	if (count)
		__sync_fetch_and_add(count, 1);
	return 0;
}

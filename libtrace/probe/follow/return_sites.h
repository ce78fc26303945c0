/*
 * A function that ends in a jump to unknown code, such as another library's, has no return of its
 * own to probe. Its calls tell where they will return to, and a probe is placed there.
 */
#pragma once

#include "libtrace/probe/follow/follower.h"

struct return_sites_bpf {
	struct bpf_map *new_callers, *known_callers;
};
#define RETURN_SITES_BPF(skel)                                                                     \
	((struct return_sites_bpf){ (skel)->maps.new_callers, (skel)->maps.known_callers })

/*
 * A part, if the plan pairs user calls. The calls that return to a place that cannot be probed stay
 * unpaired, and count as lost.
 */
void return_sites__watch(struct attacher *attacher, struct follower *follower,
			 struct return_sites_bpf bpf);

/* The user side of bpf/lib/net/socket_owner.bpf.h: runs its sweeps and reads its answers. */
#pragma once

#include "bpf/abi/net/socket_owner.h"
#include "libtrace/io/columns.h"
#include "libtrace/kern/iterator.h"

struct socket_owners_bpf {
	struct iterator_bpf sweep;
	volatile struct owner_sweeps *sweeps;
	struct bpf_map *answers;
};
#define SOCKET_OWNERS_BPF(skel)                                                                    \
	((struct socket_owners_bpf){ ITERATOR_BPF(skel, owner_sweep), &(skel)->bss->owner_sweeps,  \
				     (skel)->maps.owner_answers })

/* All but the first start as zeroes. */
struct socket_owners {
	struct socket_owners_bpf bpf;
	uint64_t rest_until_ns;
	uint64_t answered_ns; /* no question was open at this time */
};

/* Sweeps if a question is open and, unless urgent, sweeps have had under 2% of a CPU. */
int socket_owners__sweep(struct socket_owners *owners, bool urgent);

/*
 * Completes what was known of an owner at time_ns. Returns false, with nothing changed, if that
 * must wait for a sweep.
 */
bool socket_owners__settle(const struct socket_owners *owners, const struct socket_id *socket,
			   uint64_t time_ns, struct socket_owner *owner);

/* Of a struct socket_owner, in text: "-" if there is none. */
extern const struct cell_type cell__owner_pid, cell__owner_comm;

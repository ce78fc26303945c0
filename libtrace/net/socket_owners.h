/* The user side of bpf/lib/net/socket_owner.bpf.h: runs its sweeps and reads its answers. */
#pragma once

#include <bpf/libbpf.h>

#include "bpf/abi/net/socket_owner.h"
#include "libtrace/base/owned.h"

struct socket_owners;

/* Call once the object is loaded. */
struct socket_owners *socket_owners__new(const struct bpf_object *object);
void socket_owners__free(struct socket_owners *owners);

/* Sweeps if a question is open and, unless urgent, sweeps have had under 2% of a CPU. */
int socket_owners__sweep(struct socket_owners *owners, bool urgent);

/*
 * Completes what was known of an owner at time_ns. Returns false, with nothing changed, if that
 * must wait for a sweep.
 */
bool socket_owners__settle(const struct socket_owners *owners, const struct socket_id *socket,
			   uint64_t time_ns, struct socket_owner *owner);

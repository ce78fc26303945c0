/*
 * A function that ends in a jump to unknown code, such as another library's, has no return of its
 * own to probe. Its calls tell where they will return to, and a probe is placed there.
 */
#pragma once

#include "bpf/abi/probe/user_calls.h"
#include "libtrace/probe/attach/attach.h"

struct return_sites;

/* Borrows all three. Never NULL. */
struct return_sites *return_sites__new(const struct probe_plan *plan, struct probe_links *links,
				       const struct bpf_object *object);
void return_sites__free(struct return_sites *sites);

/* If the place cannot be probed, the calls that return there stay unpaired and count as lost. */
void return_sites__add(struct return_sites *sites, const struct user_caller *caller);
/* Gives back the room of a process whose links have been released. */
void return_sites__forget(struct return_sites *sites, uint32_t tgid);

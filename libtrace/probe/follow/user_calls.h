/* User space's part in pairing a user function's entry with its end:
 * bpf/lib/probe/user_calls.bpf.h. */
#pragma once

#include "libtrace/session/session.h"
#include "libtrace/probe/follow/follower.h"

struct user_calls;

/* Before loading. It sizes the maps, and is NULL if the plan has no use for them. */
struct user_calls *user_calls__new(struct session *session, const struct probe_plan *plan,
				   struct probe_links *links, struct follower *follower,
				   const struct bpf_object *object);
void user_calls__free(struct user_calls *calls);

/*
 * Keeps user probes in the processes of a command, a cgroup or a name, and out of all others.
 *
 * A process that is found or that arrives gets a ticket (uprobe_events.h) for each thread, and
 * founds a family: its descendants inherit those, so they are probed from their first instruction.
 * An arrival cannot be foreseen, so it is probed late, and counted for a warning.
 *
 * Every function takes NULL for a run that follows nothing, and reports its failure.
 */
#pragma once

#include "bpf/abi/probe/follow.h" /* skeletons need it */
#include "libtrace/session/session.h"
#include "libtrace/probe/attach/attach.h"

struct follower;

/* Configures the object, and borrows everything. */
struct follower *follower__new(struct session *session, struct probe_plan *plan,
			       struct probe_links *links, const struct bpf_object *object);
void follower__free(struct follower *follower);

/* For a process that has exited or left the target, once the links that it owns are released. */
void follower__on_gone(struct follower *follower, void (*on_gone)(void *context, uint32_t tgid),
		       void *context);

/* Once the object is attached: probes the processes that exist. */
int follower__start(struct follower *follower);
/* Once recording has ended: says what was missed. */
int follower__finish(struct follower *follower);

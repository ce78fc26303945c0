/*
 * Keeps user probes in the processes of a command, a cgroup or a name, and out of all others.
 * An arrival cannot be foreseen, so it is probed late, and counted for a warning.
 */
#pragma once

#include "bpf/abi/probe/follow.h"
#include "libtrace/kern/iterator.h"
#include "libtrace/probe/attach/attach.h"

struct follow_bpf {
	struct bpf_program *on_fork, *on_exec, *on_exit, *on_rename, *on_move, *on_switch, *on_list;
	struct bpf_map *followed, *events, *held_tickets;
	const volatile struct follow_counts *counts;
	struct iterator_bpf list;
};
#define FOLLOW_BPF(skel)                                                                           \
	((struct follow_bpf){ (skel)->progs.follow_on_fork, (skel)->progs.follow_on_exec,          \
			      (skel)->progs.follow_on_exit, (skel)->progs.follow_on_rename,        \
			      (skel)->progs.follow_on_move, (skel)->progs.follow_on_switch,        \
			      (skel)->progs.follow_list, (skel)->maps.followed,                    \
			      (skel)->maps.follow_events, (skel)->maps.held_tickets,               \
			      &(skel)->bss->follow_counts, ITERATOR_BPF(skel, follow_list) })

struct follower;

/* A part. NULL for a run that follows nothing, which the functions below accept. */
struct follower *follower__new(struct attacher *attacher, struct follow_bpf bpf);

/* For a process that has exited or left the target, once the links that it owns are released. */
void follower__on_gone(struct follower *follower, void (*on_gone)(void *context, uint32_t tgid),
		       void *context);
/* As the kernel knows, which may be before that call. */
bool follower__has_left(const struct follower *follower, uint32_t tgid);

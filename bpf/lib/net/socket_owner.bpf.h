/*
 * Which process owns a TCP socket, at no cost to sending or receiving. When an owner is first asked
 * for, user space runs a sweep of the open files. A socket that is gone by then was seen as it was
 * opened or closed.
 */
#pragma once

#include "vmlinux/net.h"

#include "bpf/abi/net/socket_owner.h"
#include "bpf/lib/target/filter.bpf.h"
#include "bpf/lib/net/open_sockets.bpf.h"

struct socket_entry {
	u64 since_ns;
	u64 asked_ns; /* 0 until its owner is asked for */
	struct socket_owner owner;
	u64 holder, holder_fd; /* the owner's task and descriptor, if a sweep found them */
};

DEFINE_MAP(socket_entries, BPF_MAP_TYPE_LRU_HASH, u64, struct socket_entry, 32768, 0);
/* What was learned after the question. It outlives the socket. */
DEFINE_MAP(owner_answers, BPF_MAP_TYPE_LRU_HASH, struct socket_id, struct socket_owner, 16384, 0);

volatile struct owner_sweeps owner_sweeps;

static __always_inline struct socket_entry *socket_entry_get(u64 address)
{
	struct socket_entry *entry = bpf_map_lookup_elem(&socket_entries, &address);

	if (entry)
		return entry;

	struct socket_entry fresh = { .since_ns = bpf_ktime_get_ns() };

	bpf_map_update_elem(&socket_entries, &address, &fresh, BPF_NOEXIST);
	return bpf_map_lookup_elem(&socket_entries, &address);
}

static __always_inline bool socket_entry_is_settled(const struct socket_entry *entry)
{
	return entry->owner.evidence == OWNER_CLOSED ||
	       (entry->asked_ns && entry->asked_ns < owner_sweeps.swept_ns);
}

/* The task may be long gone, so it is only read, and any surprise means "yes". */
static __always_inline bool was_passed_on(const struct socket_entry *entry, const struct file *file)
{
	struct task_struct *holder = (void *)entry->holder;

	if (!holder || !file || !socket_entry_is_settled(entry))
		return false;

	u64 files = (u64)BPF_CORE_READ(holder, files, fdt, fd);

	return !files || read_kernel_word(files + entry->holder_fd * sizeof(u64)) != (u64)file;
}

/* What is known now. Unless that is settled, owner_answers has the last word after a sweep. */
static __always_inline void socket_owner_ask(const struct sock *sk, struct socket_id *id,
					     struct socket_owner *owner)
{
	struct socket_entry *entry = socket_entry_get((u64)sk);

	if (!entry) {
		owner->is_settled = true;
		return;
	}

	struct file *file = BPF_CORE_READ(sk, sk_socket, file);

	/* Under a new name, the question is asked afresh. The owner stays unless another is found.
	 */
	if (was_passed_on(entry, file)) {
		entry->since_ns = bpf_ktime_get_ns();
		entry->asked_ns = entry->holder = 0;
		entry->owner.evidence = OWNER_OPENED;
	}
	*id = (struct socket_id){ .address = (u64)sk, .since_ns = entry->since_ns };
	*owner = entry->owner;
	/* No sweep would find an orphan, or one of the kernel's own sockets. */
	owner->is_settled = socket_entry_is_settled(entry) || !file;
	if (!owner->is_settled && !entry->asked_ns)
		owner_sweeps.asked_ns = entry->asked_ns = bpf_ktime_get_ns();
}

/* Returns whether the task is now the owner. */
static __always_inline bool socket_owner_offer(u64 address, struct socket_entry *entry,
					       struct task_struct *task,
					       enum owner_evidence evidence)
{
	struct socket_id id = { .address = address, .since_ns = entry->since_ns };
	struct socket_owner *known = &entry->owner;
	struct socket_owner owner = {
		.tgid = task_tgid_of(task, false),
		.evidence = evidence,
		.is_target = filter_accepts_task(task, false),
	};

	if (evidence == OWNER_HOLDS && owner.tgid == known->tgid && known->evidence != OWNER_HOLDS)
		owner.evidence = OWNER_OPENED_AND_HOLDS;
	/* Of several processes that share the socket, a target comes first. */
	if (evidence == OWNER_HOLDS && known->evidence >= OWNER_HOLDS &&
	    (owner.is_target == known->is_target ? owner.evidence <= known->evidence
						 : known->is_target))
		return false;
	if (owner.tgid)
		task_comm(BPF_CORE_READ(task, group_leader), owner.comm);
	owner.service = service_key_of(task, false);
	*known = owner;
	if (entry->asked_ns)
		bpf_map_update_elem(&owner_answers, &id, &owner, BPF_ANY);
	return true;
}

/* A close that resets the connection, or ends one that never began, shuts both ways first. */
static __always_inline bool is_abrupt_close(const struct sock *sk, int old_state, int new_state)
{
	return new_state == TCP_CLOSE && READ_TYPED(sk, sk_shutdown) == SHUTDOWN_MASK &&
	       (old_state == TCP_ESTABLISHED || old_state == TCP_CLOSE_WAIT ||
		old_state == TCP_SYN_SENT || old_state == TCP_LISTEN);
}

SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(owner_on_state, const struct sock *sk, int old_state, int new_state)
{
	/* Only a system call on the socket, or its last close, makes these changes. */
	bool opens = new_state == TCP_SYN_SENT || new_state == TCP_LISTEN;
	bool closes = new_state == TCP_FIN_WAIT1 || new_state == TCP_LAST_ACK ||
		      is_abrupt_close(sk, old_state, new_state);
	u64 address = (u64)sk;

	if (READ_TYPED(sk, sk_protocol) != IPPROTO_TCP)
		return 0;
	/* A new socket starts as a copy of its listener, or closed. */
	if (opens || (old_state == TCP_LISTEN && new_state == TCP_SYN_RECV))
		bpf_map_delete_elem(&socket_entries, &address);
	if (!opens && !closes)
		return 0;

	struct task_struct *task = current_task_untyped();

	/* A sweep can be left holding the last reference to a file. */
	if (BPF_CORE_READ(task, flags) & PF_KTHREAD || task_is_tracer(task, false))
		return 0;

	struct socket_entry *entry = socket_entry_get(address);

	if (entry && !socket_entry_is_settled(entry))
		socket_owner_offer(address, entry, task, opens ? OWNER_OPENED : OWNER_CLOSED);
	return 0;
}

SEC("iter/task_file")
int owner_sweep(struct bpf_iter__task_file *ctx)
{
	struct task_struct *task;
	u64 address = iterator_socket(ctx, &task);

	if (!address)
		return 0;

	struct socket_entry *entry = bpf_map_lookup_elem(&socket_entries, &address);

	if (entry && entry->asked_ns && !socket_entry_is_settled(entry) &&
	    socket_owner_offer(address, entry, task, OWNER_HOLDS)) {
		entry->holder = (u64)task;
		entry->holder_fd = no_kernel_btf ? iterator_step.fd - 1 : ctx->fd;
	}
	return 0;
}

/*
 * Records the target's socket calls, but none of their bytes. They link a reply to its writer
 * where no wakeup does, as when an event loop is awake. In TCP a call's token is the sequence
 * number that it reached, which both ends share even across NAT. In a Unix socket it stands for the
 * receiving end.
 */
#pragma once

#include "bpf/lib/net/accepted.bpf.h"
#include "bpf/lib/net/payload.bpf.h"
#include "bpf/lib/net/sockets.bpf.h"
#include "bpf/lib/path/lanes.bpf.h"
#include "bpf/lib/sched/waits.bpf.h"

static __always_inline void call_describe_inet(struct record *record, const struct sock *sk,
					       bool typed, u16 family)
{
	const struct sock_common *ends = (const void *)sk;
	struct call_record *call = &record->call;

	if (family == AF_INET) {
		record->peer.words[2] = bpf_htonl(0xffff);
		record->peer.words[3] = READ_FIELD(typed, ends, skc_daddr);
	} else if (bpf_core_field_exists(ends->skc_v6_daddr)) {
		bpf_core_read(&record->peer, sizeof(record->peer), &ends->skc_v6_daddr);
	}
	call->peer_port = bpf_ntohs(READ_FIELD(typed, ends, skc_dport));
	if (READ_FIELD(typed, sk, sk_protocol) != IPPROTO_TCP ||
	    READ_FIELD(typed, sk, sk_type) != SOCK_STREAM)
		return;

	const struct tcp_sock *tcp = typed ? typed_tcp(sk) : NULL;

	call->is_tcp = true;
	call->is_accepted = (typed && READ_TYPED(sk, sk_max_ack_backlog)) ||
			    tcp_was_accepted((void *)call->socket);
	call->token = call->is_inbound ? TCP_SEQUENCE(tcp, call->socket, copied_seq)
				       : TCP_SEQUENCE(tcp, call->socket, write_seq);
	if (!call->is_inbound && !call->is_accepted)
		call->own_port = READ_FIELD(typed, ends, skc_num);
}

static __always_inline int call_note(const struct sock *sk, bool typed, bool is_inbound)
{
	u16 family = READ_FIELD(typed, sk, __sk_common.skc_family);
	u64 address = typed ? address_of(sk) : (u64)sk;
	struct task_struct *task = thread_current();
	union slot slot = {};
	struct record *record = &slot.record;

	record->ns = bpf_ktime_get_ns();
	record->kind = RECORD_CALL;
	record->tid = task_tid_of(task, has_task_storage);
	record->tgid = task_tgid_of(task, has_task_storage);
	record->run = READ_FIELD(has_task_storage, task, nvcsw) +
		      READ_FIELD(has_task_storage, task, nivcsw);
	record->call.socket = address;
	record->call.is_inbound = is_inbound;
	if (family == AF_INET || family == AF_INET6) {
		call_describe_inet(record, sk, typed, family);
	} else if (family == AF_UNIX) {
		record->call.is_accepted = unix_is_accepted(address);
		record->call.token = (is_inbound ? address : unix_peer(address)) >> 6;
	} else {
		return 0;
	}
	lane_write(LANE_CALLS, &slot);
	return 0;
}

static __always_inline int call_returned(const struct sock *sk, int result, int flags,
					 bool is_inbound)
{
	if (result <= 0 || flags & (MSG_PEEK | MSG_ERRQUEUE) ||
	    !waits_follow(bpf_get_current_task_btf()))
		return 0;
	return call_note(sk, true, is_inbound);
}

SEC("tp_btf/sock_recv_length")
int BPF_PROG(on_receive, const struct sock *sk, int result, int flags)
{
	return call_returned(sk, result, flags, true);
}

SEC("tp_btf/sock_send_length")
int BPF_PROG(on_send, const struct sock *sk, int result)
{
	return call_returned(sk, result, 0, false);
}

/* Stands in for those two. */
SEC("tp_btf/sys_exit")
int BPF_PROG(on_syscall, const struct pt_regs *typed_regs, long result)
{
	int number = syscall_number(typed_regs);
	bool is_inbound = syscall_reads(number);
	struct task_struct *task = current_task_untyped();

	if (result <= 0 || (!is_inbound && !syscall_writes(number) && number != SYS_SENDFILE) ||
	    !filter_accepts_current())
		return 0;

	u64 regs = address_of(typed_regs);
	u64 sk = file_socket(task_file(task, SAVED_REGISTER(regs, SYSCALL_FIRST), false));

	if (sk && syscall_is_native(regs) &&
	    !(syscall_receive_flags(number, regs) & (MSG_PEEK | MSG_ERRQUEUE)))
		call_note((void *)sk, false, is_inbound);
	return 0;
}

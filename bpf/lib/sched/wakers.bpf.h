/*
 * Takes a waker's stack. A packet sent over loopback or a veth is delivered by a softirq that runs
 * inside the sender's own call. That softirq may do other work too, so each packet is followed from
 * the task that queued it to its delivery. libtrace/sched/wakers.c checks the rest by the stack.
 */
#pragma once

#include "vmlinux/net.h"

#include "bpf/lib/sched/waits.bpf.h"

#define MAX_OWN_PACKETS 4

/* Tasks and packets are known by their addresses. */
struct cpu_packets {
	u64 softirq_host; /* the task in which a softirq is running, or 0 */
	u64 sender;
	u64 queued[MAX_OWN_PACKETS]; /* the sender's that are not yet delivered */
	u64 delivering;		     /* 0 unless the packet in hand is one of those */
	u32 vector;		     /* of that softirq */
};

DEFINE_MAP(cpu_packets, BPF_MAP_TYPE_PERCPU_ARRAY, u32, struct cpu_packets, 1, 0);

static __always_inline bool works_for_others(const struct cpu_packets *cpu, u64 task)
{
	return cpu->softirq_host == task && !(cpu->delivering && cpu->sender == task);
}

static __always_inline bool replace_packet(struct cpu_packets *cpu, u64 old, u64 new)
{
	for (int i = 0; i < MAX_OWN_PACKETS; i++) {
		if (cpu->queued[i] == old) {
			cpu->queued[i] = new;
			return true;
		}
	}
	return false;
}

SEC("tp_btf/softirq_entry")
int BPF_PROG(on_softirq, unsigned int vector)
{
	struct cpu_packets *cpu = array_at(&cpu_packets, 0);

	if (cpu) {
		cpu->vector = vector;
		cpu->softirq_host = bpf_get_current_task();
	}
	return 0;
}

/* A packet that is still queued is left to a later softirq or another CPU. */
SEC("tp_btf/softirq_exit")
int BPF_PROG(on_softirq_end, unsigned int vector)
{
	struct cpu_packets *cpu = array_at(&cpu_packets, 0);

	if (cpu && vector == NET_RX_SOFTIRQ)
		*cpu = (struct cpu_packets){};
	else if (cpu)
		cpu->softirq_host = 0;
	return 0;
}

/* What a packet's delivery sends in turn, such as the rest of a handshake, is the sender's too. */
SEC("tp_btf/netif_rx")
int on_packet_queued(u64 *ctx)
{
	struct cpu_packets *cpu = array_at(&cpu_packets, 0);
	u64 task = bpf_get_current_task();

	if (!cpu || works_for_others(cpu, task))
		return 0;
	if (cpu->sender != task)
		*cpu = (struct cpu_packets){ .sender = task };
	replace_packet(cpu, 0, ctx[0]);
	return 0;
}

/* A bridge passes the same packet up a second time. */
SEC("tp_btf/netif_receive_skb")
int on_packet_delivered(u64 *ctx)
{
	struct cpu_packets *cpu = array_at(&cpu_packets, 0);
	u64 packet = ctx[0];

	if (!cpu || !cpu->sender)
		return 0;
	if (replace_packet(cpu, packet, 0))
		cpu->delivering = packet;
	else if (cpu->delivering != packet)
		cpu->delivering = 0;
	return 0;
}

/* False if it could not be stored. The kernel half shows an interrupt, so it is always taken. */
static __always_inline bool waker_take(void *ctx, struct task_stack_ids *waker)
{
	struct cpu_packets *cpu = array_at(&cpu_packets, 0);
	bool is_bystander = !cpu || works_for_others(cpu, bpf_get_current_task());

	if (!stack_take_halves(ctx, waker, STACK_FROM_PROBE, true,
			       stack_config.user && !is_bystander))
		return false;
	if (is_bystander)
		*waker = (struct task_stack_ids){ .kernel = waker->kernel, .comm = WAKER_SOFTIRQ };
	return true;
}

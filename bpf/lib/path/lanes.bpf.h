/* The flight recorder's storage: arrays that wrap, which user space maps. It sizes both. */
#pragma once

#include "bpf/abi/path/records.h"
#include "bpf/lib/kern/task.bpf.h"

const volatile struct recorder_config recorder_config;

/* Per-CPU arrays cannot be mapped, so each CPU has a part of these. */
DEFINE_MAP(recorder_slots, BPF_MAP_TYPE_ARRAY, u32, union slot, 1, BPF_F_MMAPABLE);
DEFINE_MAP(recorder_cpus, BPF_MAP_TYPE_ARRAY, u32, struct recorder_cpu, 1, BPF_F_MMAPABLE);

static __always_inline struct recorder_cpu *recorder_cpu(void)
{
	return array_at(&recorder_cpus, bpf_get_smp_processor_id());
}

/* If another program interrupts the taking of a place, one record is lost or fails its seal. */
static __always_inline void lane_write(enum lane lane, union slot *unsealed)
{
	u32 cpu_number = bpf_get_smp_processor_id();
	struct recorder_cpu *cpu = array_at(&recorder_cpus, cpu_number);

	if (!cpu)
		return;

	u64 position = (*(volatile u64 *)&cpu->written[lane])++;
	union slot *slot =
		array_at(&recorder_slots, cpu_number * recorder_config.cpu_slots +
						  recorder_config.lane_starts[lane] +
						  (position & recorder_config.lane_masks[lane]));

	if (!slot)
		return;
	for (int i = 0; i < 8; i++)
		slot->words[i] = unsealed->words[i];
	slot->record.seal = slot__seal(unsealed, position);
}

/* The name may have junk behind its terminator. */
static __always_inline void record_name(struct record *record, struct task_struct *task, bool typed)
{
	record->tid = task_tid_of(task, typed);
	record->tgid = task_tgid_of(task, typed);
	record->run = READ_FIELD(typed, task, nvcsw) + READ_FIELD(typed, task, nivcsw);
	if (typed && !no_kernel_btf) {
		const u32 *comm = (const u32 *)task->comm;

		for (int i = 0; i < 4; i++)
			record->peer.words[i] = comm[i];
	} else {
		bpf_core_read(record->comm, COMM_SIZE, &task->comm);
	}
}

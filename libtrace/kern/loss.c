#include "libtrace/kern/loss.h"

#include <bpf/bpf.h>

#include "libtrace/kern/maps.h"

uint64_t loss__read(struct loss_bpf bpf, enum loss_kind kind)
{
	uint64_t total = maps__sum_counter(bpf.counters, kind);
	struct bpf_program *program;

	if (kind == LOSS_UNPAIRED)
		total += maps__sum_counter(bpf.counters, LOSS_ABANDONED);
	/* A part that knows which skipped runs matter leaves the object out. */
	if (kind == LOSS_SKIPPED && bpf.object) {
		bpf_object__for_each_program(program, bpf.object)
			total += loss__skipped_runs(program);
	}
	return total;
}

uint64_t loss__skipped_runs(const struct bpf_program *program)
{
	struct bpf_prog_info info = {};
	__u32 size = sizeof(info);
	int fd = bpf_program__fd(program);

	return fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) ? 0 : info.recursion_misses;
}

#include "libtrace/kern/loss.h"

#include <bpf/bpf.h>

#include "libtrace/kern/object.h"

uint64_t loss__read(const struct bpf_object *object, enum loss_kind kind)
{
	return object__sum_counter(object, "loss_counters", kind);
}

uint64_t loss__skipped_runs(const struct bpf_program *program)
{
	struct bpf_prog_info info = {};
	__u32 size = sizeof(info);
	int fd = bpf_program__fd(program);

	return fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &size) ? 0 : info.recursion_misses;
}

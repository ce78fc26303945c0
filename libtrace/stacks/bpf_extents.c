#include "libtrace/stacks/bpf_extents.h"

#include <bpf/bpf.h>
#include <string.h>

#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"

/* The kernel's limit for one program. */
#define MAX_FUNCTIONS 256

static void add_program(struct table *extents, uint32_t id)
{
	uint64_t starts[MAX_FUNCTIONS] = {};
	uint32_t sizes[MAX_FUNCTIONS] = {};
	struct bpf_prog_info info = { .jited_ksyms = (uintptr_t)starts,
				      .nr_jited_ksyms = MAX_FUNCTIONS,
				      .jited_func_lens = (uintptr_t)sizes,
				      .nr_jited_func_lens = MAX_FUNCTIONS };
	__u32 info_size = sizeof(info);
	OWNED_FD int fd = bpf_prog_get_fd_by_id(id);

	if (fd < 0 || bpf_obj_get_info_by_fd(fd, &info, &info_size))
		return;
	for (size_t i = 0; i < MAX_FUNCTIONS && starts[i]; i++)
		*(uint32_t *)table__insert(extents, &starts[i], NULL) = sizes[i];
}

/* A size of 0 is not known, as without CAP_SYS_ADMIN. */
bool bpf_extents__refute(struct table *extents, const struct frame *frame)
{
	uint64_t start = frame->address - frame->offset;

	if (!text__starts_with(frame->name, "bpf_prog_") || !frame->module ||
	    strcmp(frame->module->name, "bpf") != 0)
		return false;

	const uint32_t *size = table__find(extents, &start);

	/* A larger program may have taken that place since the last look. */
	if (!size || (*size && frame->offset >= *size)) {
		for (__u32 id = 0; !bpf_prog_get_next_id(id, &id);)
			add_program(extents, id);
		size = table__insert(extents, &start, NULL);
	}
	return *size && frame->offset >= *size;
}

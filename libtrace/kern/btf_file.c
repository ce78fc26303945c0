#include "libtrace/kern/btf_file.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <string.h>
#include <sys/prctl.h>

#include "libtrace/base/log.h"
#include "libtrace/base/owned.h"

DEFINE_OWNED(btf, btf__free)

static const char *path_in_use;
static int comm_offset;

bool btf_file__kernel_has_own(void)
{
	return access(KERNEL_BTF_PATH, R_OK) == 0;
}

const char *btf_file__path(void)
{
	return path_in_use;
}

/* In bytes, or -1. */
static int member_offset(const struct btf *btf, int type_id, const char *name)
{
	const struct btf_type *type = type_id > 0 ? btf__type_by_id(btf, type_id) : NULL;

	for (int i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
		const char *found = btf__name_by_offset(btf, btf_members(type)[i].name_off);

		if (found && strcmp(found, name) == 0)
			return (int)(btf_member_bit_offset(type, i) / 8);
	}
	return -1;
}

int btf_file__choose(const char *path)
{
	if (!path)
		return 0;
	if (access(path, R_OK))
		return log_errno(-errno, "cannot read %s", path);

	OWNED(btf) *btf = btf__parse(path, NULL);
	int task_id = btf ? btf__find_by_name_kind(btf, "task_struct", BTF_KIND_STRUCT) : -1;

	comm_offset = member_offset(btf, task_id, "comm");
	if (comm_offset < 0)
		return log_error(-EINVAL,
				 "%s holds no kernel's BTF; make it with pahole from vmlinux",
				 path);
	if (btf_file__kernel_has_own()) {
		log_debug("this kernel has its own BTF, so %s is not used", path);
		return 0;
	}
	path_in_use = path;
	return 0;
}

/* Reads four bytes of our own task_struct. */
static int read_own_task(int offset, __u32 *ret_word)
{
	const struct bpf_insn program[] = {
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_get_current_task },
		{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_3, BPF_REG_0, .off = 0 },
		{ BPF_ALU64 | BPF_ADD, BPF_REG_3, .imm = offset },
		{ BPF_ALU64 | BPF_MOV, BPF_REG_2, .imm = sizeof(*ret_word) },
		{ BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, BPF_REG_10, .off = 0 },
		{ BPF_ALU64 | BPF_ADD, BPF_REG_1, .imm = -8 },
		{ BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel },
		{ BPF_LDX | BPF_MEM | BPF_W, BPF_REG_0, BPF_REG_10, .off = -8 },
		{ BPF_JMP | BPF_EXIT, .imm = 0 },
	};
	LIBBPF_OPTS(bpf_test_run_opts, run);
	OWNED_FD int fd = bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, NULL, "Dual BSD/GPL", program,
					ARRAY_SIZE(program), NULL);
	int err = fd < 0 ? fd : bpf_prog_test_run_opts(fd, &run);

	*ret_word = run.retval;
	return err;
}

/* The name lies deep in task_struct, so most changes of version or configuration move it. */
static bool describes_another_kernel(void)
{
	char comm[16] = {};
	__u32 word;

	/* If the probe cannot run, nor can the tool, which then says why. */
	return prctl(PR_GET_NAME, comm) == 0 && read_own_task(comm_offset, &word) == 0 &&
	       memcmp(&word, comm, sizeof(word)) != 0;
}

int btf_file__check(void)
{
	if (!path_in_use || !describes_another_kernel())
		return 0;
	return log_error(-EINVAL, "%s describes another kernel; it must match this very build",
			 path_in_use);
}

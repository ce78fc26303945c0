#include "libtrace/probe/kernel/site_stub.h"

#include <bpf/bpf.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/owned.h"

#define INSN(code_, to, from, offset, constant)                                                    \
	{                                                                                          \
		.code = (code_), .dst_reg = (to), .src_reg = (from), .off = (offset),              \
		.imm = (constant)                                                                  \
	}
#define COPY(to, from) INSN(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0)
#define SET(to, constant) INSN(BPF_ALU64 | BPF_MOV | BPF_K, to, 0, 0, constant)
#define ADD(to, constant) INSN(BPF_ALU64 | BPF_ADD | BPF_K, to, 0, 0, constant)
#define SET_MAP(to, fd)                                                                            \
	INSN(BPF_LD | BPF_DW | BPF_IMM, to, BPF_PSEUDO_MAP_FD, 0, fd),                             \
	{                                                                                          \
	}
#define STORE_32(base, offset, constant) INSN(BPF_ST | BPF_MEM | BPF_W, base, 0, offset, constant)
#define SKIP_IF_ZERO(tested, count) INSN(BPF_JMP | BPF_JEQ | BPF_K, tested, 0, count, 0)
#define CALL(helper) INSN(BPF_JMP | BPF_CALL, 0, 0, 0, helper)
#define EXIT INSN(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)

int site_stub__new_target(int program_fd)
{
	OWNED_FD int fd = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "probe_target", sizeof(int),
					 sizeof(int), 1, NULL);
	int err = fd < 0 ? fd : bpf_map_update_elem(fd, &(int){ 0 }, &program_fd, BPF_ANY);

	return err ?: TAKE_FD(fd);
}

int site_stub__load(enum bpf_prog_type type, int site_map_fd, uint32_t site, int target_fd)
{
	const struct bpf_insn code[] = {
		COPY(BPF_REG_6, BPF_REG_1),

		/* site_map[0] = site */
		SET_MAP(BPF_REG_1, site_map_fd),
		STORE_32(BPF_REG_10, -4, 0),
		COPY(BPF_REG_2, BPF_REG_10),
		ADD(BPF_REG_2, -4),
		CALL(BPF_FUNC_map_lookup_elem),
		SKIP_IF_ZERO(BPF_REG_0, 1),
		STORE_32(BPF_REG_0, 0, (int32_t)site),

		/* bpf_tail_call(ctx, target, 0) */
		COPY(BPF_REG_1, BPF_REG_6),
		SET_MAP(BPF_REG_2, target_fd),
		SET(BPF_REG_3, 0),
		CALL(BPF_FUNC_tail_call),
		SET(BPF_REG_0, 0),
		EXIT,
	};

	return bpf_prog_load(type, "probe_stub", "Dual BSD/GPL", code, ARRAY_SIZE(code), NULL);
}

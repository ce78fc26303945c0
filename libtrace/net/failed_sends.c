#include "libtrace/net/failed_sends.h"

#include <bpf/bpf.h>

#include "libtrace/base/log.h"
#include "libtrace/base/macros.h"
#include "libtrace/kern/btf_file.h"
#include "libtrace/kern/features.h"

enum {
	NOT_YET = -1,
	NO_MORE = -2,
};

static void go_without(void)
{
	(log_verbose ? log_debug
		     : log_note)("failed sends cannot be seen, since this kernel refuses fexit");
}

/* A program that cannot load would take the rest of its object with it. */
static bool can_load(void)
{
	const struct bpf_insn nothing[] = {
		{ BPF_ALU64 | BPF_MOV, BPF_REG_0, .imm = 0 },
		{ BPF_JMP | BPF_EXIT, .imm = 0 },
	};

	if (btf_file__path() || !features__types())
		return false;

	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = BPF_TRACE_FEXIT,
		    .attach_btf_id = btf_index__find(features__types(), "__tcp_retransmit_skb",
						     BTF_KIND_FUNC));
	OWNED_FD int fd = bpf_prog_load(BPF_PROG_TYPE_TRACING, NULL, "Dual BSD/GPL", nothing,
					ARRAY_SIZE(nothing), &options);

	return fd >= 0;
}

static int on_attached(void *context)
{
	struct failed_sends *probe = context;
	int fd = bpf_raw_tracepoint_open(NULL, bpf_program__fd(probe->program));

	if (fd < 0)
		go_without();
	else if (!__sync_bool_compare_and_swap(&probe->link_fd, NOT_YET, fd))
		close(fd);
	return 0;
}

static void on_detach(void *probe)
{
	failed_sends__detach(probe);
}

void failed_sends__join(struct failed_sends *probe, struct session *session,
			const struct bpf_object *object, bool is_needed)
{
	static const struct session_hooks hooks = { .attached = on_attached, .detach = on_detach };
	bool is_used = is_needed && can_load();

	probe->program = bpf_object__find_program_by_name(object, "on_failed_send");
	probe->link_fd = NOT_YET;
	bpf_program__set_autoload(probe->program, is_used);
	bpf_program__set_autoattach(probe->program, false);
	if (is_used)
		session__hook(session, &hooks, probe);
	else if (is_needed)
		go_without();
}

void failed_sends__detach(struct failed_sends *probe)
{
	int fd = __atomic_exchange_n(&probe->link_fd, NO_MORE, __ATOMIC_SEQ_CST);

	if (fd >= 0)
		close(fd);
}

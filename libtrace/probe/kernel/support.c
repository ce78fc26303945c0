#include "libtrace/probe/kernel/support.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <string.h>
#include <sys/syscall.h>

#include "libtrace/kern/host_report.h"
#include "libtrace/probe/kernel/tracefs.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/kern/btf_file.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/privileges.h"

#define COMMON_FUNCTION "vfs_read"

static int load_empty_program(enum bpf_prog_type type, int attach_type, uint32_t function_id)
{
	static const struct bpf_insn code[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K },
						{ .code = BPF_JMP | BPF_EXIT } };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = attach_type,
		    .attach_btf_id = function_id);

	return bpf_prog_load(type, NULL, "Dual BSD/GPL", code, ARRAY_SIZE(code), &options);
}

bool support__has_cookies(void)
{
	return libbpf_probe_bpf_helper(BPF_PROG_TYPE_KPROBE, BPF_FUNC_get_attach_cookie, NULL) > 0;
}

bool support__has_multi_kprobes(void)
{
	return support__has_cookies() && features__has_function("register_fprobe_ips");
}

int uprobe_set__load_idle_program(void)
{
	return load_empty_program(BPF_PROG_TYPE_KPROBE, ATTACH_TYPE_UPROBES, 0);
}

int uprobe_set__attach(const struct uprobe_set *set, int program_fd)
{
	/* The link_create member of union bpf_attr. */
	struct {
		uint32_t program_fd, target_fd, attach_type, flags;
		const void *path, *offsets, *semaphore_offsets, *cookies;
		uint32_t count, uprobe_flags, tgid, unused;
	} attributes = { .program_fd = program_fd,
			 .attach_type = ATTACH_TYPE_UPROBES,
			 .path = set->path,
			 .offsets = set->offsets,
			 .semaphore_offsets = set->semaphore_offsets,
			 .cookies = set->cookies,
			 .count = set->count,
			 .tgid = set->tgid };
	int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &attributes, sizeof(attributes));

	return fd < 0 ? -errno : fd;
}

/* Both attempts fail, since a directory has no code; what matters is how. */
bool support__has_multi_uprobes(void)
{
	OWNED_FD int program = uprobe_set__load_idle_program();
	struct uprobe_set set = { .path = "/", .offsets = &(uint64_t){ 0 }, .count = 1 };

	if (program < 0 || uprobe_set__attach(&set, program) != -EBADF)
		return false;
	/* Early versions saw only a process's first thread. Their fix also refuses this id. */
	set.tgid = UINT32_MAX;
	return uprobe_set__attach(&set, program) == -EINVAL;
}

int support__perf_type(const char *source)
{
	OWNED_MEM char *path = mem__printf("/sys/bus/event_source/devices/%s/type", source);
	OWNED_FILE FILE *file = fopen(path, "re");
	char digits[16];

	return file && fgets(digits, sizeof(digits), file) ? (int)strtol(digits, NULL, 10)
							   : -ENOTSUP;
}

int support__open_perf_event(const struct perf_event_attr *event, uint32_t tgid)
{
	/* The program runs on every CPU, whichever one the event is opened for. */
	int fd = (int)syscall(SYS_perf_event_open, event, tgid ? (pid_t)tgid : -1, tgid ? -1 : 0,
			      -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

static int try_perf_source(const char *source, const char *function_or_path)
{
	int type = support__perf_type(source);
	struct perf_event_attr event = { .size = sizeof(event),
					 .type = type,
					 .disabled = true,
					 .config1 = (uintptr_t)function_or_path };
	OWNED_FD int fd = type < 0 ? type : support__open_perf_event(&event, 0);

	return MIN(fd, 0);
}

int support__try_trampoline(const char *function)
{
	const struct btf *btf = features__btf();
	int id = btf ? btf__find_by_name_kind(btf, function, BTF_KIND_FUNC) : -ENOENT;

	/* Kernels from before cookies may let a program that calls its own function recurse. */
	if (id < 0 || btf_file__path() || !support__has_cookies())
		return -ENOTSUP;

	OWNED_FD int program = load_empty_program(BPF_PROG_TYPE_TRACING, BPF_TRACE_FENTRY, id);
	OWNED_FD int link = program < 0 ? program : bpf_raw_tracepoint_open(NULL, program);

	return MIN(link, 0);
}

static bool may_trace(void)
{
	return privileges__have(CAP_SYS_ADMIN) ||
	       (privileges__have(CAP_BPF) && privileges__have(CAP_PERFMON));
}

int support__explain_no_kernel_probes(int trampoline_err)
{
	static const char remedy[] = "tracepoints (t:) and user probes still work";

	if (!may_trace() && privileges__explain(-EPERM, "probe kernel functions"))
		return -EPERM;
	if (btf_file__path())
		return log_error(-ENOTSUP,
				 "this kernel has no kprobes, and --btf cannot give it fentry; %s",
				 remedy);
	if (trampoline_err == -E2BIG)
		return log_error(
			-ENOTSUP,
			"this kernel has no kprobes, and fentry takes one function at a time; "
			"name just one, or use tracepoints (t:)");
	return log_error(-ENOTSUP, "this kernel has no kprobes, and refuses fentry (%s); %s",
			 strerror(-trampoline_err), remedy);
}

static char *explain(int err, const char *source)
{
	if (err == -ENOTSUP)
		return mem__printf("the kernel has no %s", source);
	if ((err == -EACCES || err == -EPERM) && !privileges__have(CAP_SYS_ADMIN))
		return mem__printf("%s need CAP_SYS_ADMIN here", source);
	return mem__printf("%s are refused (%s)", source, strerror(-err));
}

static char *tracepoints_obstacle(void)
{
	OWNED_FD int tracefs = tracefs__open();

	return tracefs < 0
		       ? mem__strdup(
				 "tracefs cannot be read, so only whole names work, without fields")
		       : NULL;
}

static char *kernel_functions_obstacle(void)
{
	int err = try_perf_source("kprobe", COMMON_FUNCTION);

	if (!err)
		return NULL;

	OWNED_MEM char *reason = explain(err, "kprobes");

	return mem__printf("%s, %s", reason,
			   support__try_trampoline(COMMON_FUNCTION)
				   ? "and fentry does not work"
				   : "so only one at a time works, by fentry");
}

static char *user_probes_obstacle(void)
{
	int err = support__has_multi_uprobes() ? 0 : try_perf_source("uprobe", "/");

	/* The kernel checks privilege before it finds that the path is a directory. */
	return err && err != -EINVAL ? explain(err, "uprobes") : NULL;
}

/* The finder says what is missing, or NULL if the kind works in full. */
static void print_kind(FILE *out, const char *kind, char *(*find_obstacle)(void))
{
	OWNED_MEM char *obstacle =
		may_trace() ? find_obstacle() : mem__strdup("they need CAP_BPF and CAP_PERFMON");

	host_report__row(out, kind, !obstacle, obstacle);
}

void support__print(FILE *out)
{
	print_kind(out, "tracepoints", tracepoints_obstacle);
	print_kind(out, "kernel functions", kernel_functions_obstacle);
	print_kind(out, "user functions", user_probes_obstacle);
	print_kind(out, "USDT probes", user_probes_obstacle);
	fflush(out);
}

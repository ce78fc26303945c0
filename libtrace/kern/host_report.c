#include "libtrace/kern/host_report.h"

#include <string.h>
#include <sys/utsname.h>

#include "libtrace/base/owned.h"
#include "libtrace/kern/btf_file.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/privileges.h"

void host_report__row(FILE *out, const char *name, bool present, const char *cost)
{
	fprintf(out, "%-20s%s%s\n", name, present ? "yes" : "no: ", present ? "" : cost);
}

/* Hidden addresses read as zero, as do a few real ones at the start. */
static bool kernel_addresses_are_shown(void)
{
	OWNED_FILE FILE *file = fopen("/proc/kallsyms", "re");
	char line[1024];

	while (file && fgets(line, sizeof(line), file)) {
		if (strstr(line, " T "))
			return strtoull(line, NULL, 16) != 0;
	}
	return false;
}

static void print_privileges(FILE *out)
{
	const char *lockdown = privileges__lockdown();

	host_report__row(out, "CAP_BPF", privileges__have(CAP_BPF), "nothing can be traced");
	host_report__row(out, "CAP_PERFMON", privileges__have(CAP_PERFMON),
			 "nothing can be traced");
	host_report__row(out, "CAP_SYS_PTRACE", privileges__have(CAP_SYS_PTRACE),
			 "other users' stacks may be truncated or lack names");
	host_report__row(out, "CAP_SYS_ADMIN", privileges__have(CAP_SYS_ADMIN),
			 "deleted programs and libraries may have no names");
	host_report__row(
		out, "perf events", !privileges__perf_is_closed(),
		"no sampling and few probes; they need CAP_SYS_ADMIN or perf_event_paranoid below 3");
	host_report__row(
		out, "kernel symbols", kernel_addresses_are_shown(),
		"kernel frames have no names; they need CAP_SYSLOG and kptr_restrict below 2");
	fprintf(out, "%-20s%s%s\n", "lockdown", lockdown,
		strcmp(lockdown, "confidentiality") == 0 ? ": nothing can be traced" : "");
}

static void print_features(FILE *out)
{
	host_report__row(out, "kernel BTF", btf_file__kernel_has_own(),
			 btf_file__path()
				 ? "using --btf, so events cost more and there is no fentry"
				 : "give --btf FILE");
	host_report__row(out, "kprobes", features__has_kprobes(),
			 "fewer kernel functions can be probed");
	host_report__row(out, "uprobes", access("/sys/bus/event_source/devices/uprobe", F_OK) == 0,
			 "user functions cannot be probed");
	/* Without BTF or privilege, the answers below would be a guess. */
	if (features__types())
		host_report__row(out, "sched_exit_tp",
				 features__tracepoint_arguments("sched_exit_tp") >= 0,
				 "off-CPU stacks cost more");
	if (privileges__have(CAP_BPF) && privileges__have(CAP_PERFMON))
		host_report__row(out, "task storage", features__has_task_storage(),
				 "per-thread state lives in a hash map of fixed size");
}

void host_report__print(FILE *out)
{
	struct utsname host = {};

	uname(&host);
	fprintf(out, "%-20s%s %s\n", "kernel", host.release, host.machine);
	print_features(out);
	print_privileges(out);
	fflush(out);
}

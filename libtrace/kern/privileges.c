#include "libtrace/kern/privileges.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "libtrace/base/log.h"
#include "libtrace/base/owned.h"

/* The kernel's PROC_USER_INIT_INO. */
#define FIRST_USER_NAMESPACE 0xeffffffdU
#define HIGHEST_MAINLINE_PARANOIA 2

static bool in_user_namespace(void)
{
	struct stat status;

	return stat("/proc/self/ns/user", &status) == 0 && status.st_ino != FIRST_USER_NAMESPACE;
}

bool privileges__have(int capability)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {};

	if (in_user_namespace() || syscall(SYS_capget, &header, sets))
		return false;
	if (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability))
		return true;
	/* Both were split off from CAP_SYS_ADMIN, which still grants them. */
	return (capability == CAP_BPF || capability == CAP_PERFMON) &&
	       (sets[CAP_TO_INDEX(CAP_SYS_ADMIN)].effective & CAP_TO_MASK(CAP_SYS_ADMIN));
}

const char *privileges__lockdown(void)
{
	OWNED_FILE FILE *file = fopen("/sys/kernel/security/lockdown", "re");
	char modes[128];

	if (!file || !fgets(modes, sizeof(modes), file))
		return "none";
	if (strstr(modes, "[confidentiality]"))
		return "confidentiality";
	return strstr(modes, "[integrity]") ? "integrity" : "none";
}

static const char *missing_capabilities(void)
{
	bool bpf = privileges__have(CAP_BPF), perfmon = privileges__have(CAP_PERFMON);

	if (bpf)
		return perfmon ? NULL : "CAP_PERFMON";
	return perfmon ? "CAP_BPF" : "CAP_BPF and CAP_PERFMON";
}

/* A kernel that lets the call through objects to the descriptor. */
static bool bpf_call_is_blocked(void)
{
	struct bpf_map_info info = {};
	__u32 size = sizeof(info);

	return bpf_obj_get_info_by_fd(-1, &info, &size) &&
	       (errno == EPERM || errno == EACCES || errno == ENOSYS);
}

/* The release that stopped counting BPF memory as locked also added this helper. */
static bool memlock_applies(struct rlimit *limit)
{
	return getrlimit(RLIMIT_MEMLOCK, limit) == 0 && limit->rlim_cur != RLIM_INFINITY &&
	       libbpf_probe_bpf_helper(BPF_PROG_TYPE_SOCKET_FILTER, BPF_FUNC_ktime_get_coarse_ns,
				       NULL) <= 0;
}

static const char *policy_obstacle(void)
{
	/* It hides the helpers that read memory, so the verifier's error is EINVAL. */
	if (strcmp(privileges__lockdown(), "confidentiality") == 0)
		return "kernel lockdown forbids reading kernel memory; boot with lockdown=integrity";
	if (bpf_call_is_blocked())
		return errno == ENOSYS && prctl(PR_GET_SECCOMP) <= 0
			       ? "this kernel has no BPF; it needs CONFIG_BPF_SYSCALL"
			       : "seccomp or a security module blocks bpf(); allow that system call";
	return NULL;
}

bool privileges__explain(int err, const char *action)
{
	const char *missing = missing_capabilities(), *obstacle;
	struct rlimit limit;

	if (in_user_namespace())
		log_error(
			err,
			"cannot %s from a user namespace; run as the host's root, or with CAP_BPF and CAP_PERFMON there",
			action);
	else if (missing)
		log_error(err, "cannot %s without %s; run as root, or grant that with setcap",
			  action, missing);
	else if ((obstacle = policy_obstacle()))
		log_error(err, "cannot %s: %s", action, obstacle);
	else if (err != -EPERM)
		return false;
	else if (memlock_applies(&limit))
		log_error(
			err,
			"cannot %s within the memlock limit of %llu KiB; raise it with 'ulimit -l unlimited'",
			action, (unsigned long long)limit.rlim_cur / 1024);
	else
		log_error(
			err,
			"cannot %s: the kernel refuses despite the capabilities; look at lockdown (now: %s), seccomp, SELinux and AppArmor",
			action, privileges__lockdown());
	return true;
}

static long perf_paranoia(void)
{
	OWNED_FILE FILE *file = fopen("/proc/sys/kernel/perf_event_paranoid", "re");
	char digits[16];

	return file && fgets(digits, sizeof(digits), file) ? strtol(digits, NULL, 10) : 0;
}

/* Only some distributions' kernels give the higher levels a meaning, so it is tried. */
bool privileges__perf_is_closed(void)
{
	struct perf_event_attr harmless = { .type = PERF_TYPE_SOFTWARE,
					    .size = sizeof(harmless),
					    .config = PERF_COUNT_SW_DUMMY,
					    .exclude_kernel = true };

	if (privileges__have(CAP_SYS_ADMIN) || perf_paranoia() <= HIGHEST_MAINLINE_PARANOIA)
		return false;

	OWNED_FD int fd =
		(int)syscall(SYS_perf_event_open, &harmless, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);

	return fd < 0 && errno == EACCES;
}

bool privileges__explain_perf(int err, const char *action)
{
	if (err != -EACCES || missing_capabilities() || !privileges__perf_is_closed())
		return privileges__explain(err, action);
	log_error(
		err,
		"cannot %s without CAP_SYS_ADMIN while kernel.perf_event_paranoid is %ld; run as root, or set that to %d",
		action, perf_paranoia(), HIGHEST_MAINLINE_PARANOIA);
	return true;
}

/* The process in which libdw reads signatures. It answers one set of addresses, and ends. */
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/signals.h"
#include "libtrace/probe/signature.h"
#include "libtrace/sys/fd_message.h"
#include "libtrace/sys/memory_budget.h"

#define MAX_ADDED_BYTES (4LL << 30)
#define TIMEOUT_MS 30000
#define STEP_MS 100
#define NOBODY 65534

/* An index one past the last says that there are no more. */
struct answer {
	uint64_t index;
	struct signature signature;
};

/* What we have, and half of what the host and our cgroups can spare. */
static rlim_t data_limit(void)
{
	OWNED_FILE FILE *sizes = fopen("/proc/self/statm", "re");
	int64_t added = memory_budget__spare(2 * MAX_ADDED_BYTES) / 2;
	char pages[24] = "";

	if (sizes && fscanf(sizes, "%*s %*s %*s %*s %*s %23s", pages) != 1)
		return MAX_ADDED_BYTES;
	return strtoull(pages, NULL, 10) * getpagesize() + MIN(MAX(added, 0), MAX_ADDED_BYTES);
}

static void confine(rlim_t data_bytes)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
	OWNED_FD int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	/* If memory runs short, this process is the one to go. */
	if (score >= 0)
		dprintf(score, "1000");
	setrlimit(RLIMIT_DATA, &(struct rlimit){ data_bytes, data_bytes });
	mem__guard(NULL);
	/* This keeps libdw from opening the paths that a file names. */
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){});
	if (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY))
		syscall(SYS_capset, &header, none);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static void send_answer(size_t index, const struct signature *signature)
{
	struct answer answer = { index, *signature };

	TEMP_FAILURE_RETRY(send(CHILD_SOCKET, &answer, sizeof(answer), MSG_NOSIGNAL));
}

static _Noreturn void serve(const uint64_t *addresses, size_t count, rlim_t data_bytes)
{
	struct fd_message files = { .parts = { { &(char){ 0 }, 1 } } };

	if (fd_message__receive(CHILD_SOCKET, &files) > 0) {
		confine(data_bytes);
		if (signatures__walk(files.fds[0], files.fds[1], addresses, count, send_answer))
			send_answer(count, &(struct signature){});
	}
	_exit(0);
}

static int mappable_fd(const struct elf_file *elf)
{
	struct guarded_file *file = elf ? elf_file__source(elf) : NULL;

	return file ? guarded_file__mappable_fd(file) : -1;
}

static bool collect(int socket, size_t count, struct signature *out)
{
	struct pollfd wait = { .fd = socket, .events = POLLIN };
	struct answer answer;

	for (size_t answers = 0, waited_ms = 0; answers <= count && !signals__received();) {
		if (poll(&wait, 1, STEP_MS) <= 0) {
			log_progress("reading debug information");
			waited_ms += STEP_MS;
			if (waited_ms < TIMEOUT_MS)
				continue;
		}
		if (recv(socket, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer) ||
		    answer.signature.count > SIGNATURE_MAX_PARAMETERS)
			return false;
		if (answer.index >= count)
			return true;
		out[answer.index] = answer.signature;
		answers++;
	}
	return false;
}

bool signatures__read(const struct elf_file *dwarf, const struct elf_file *supplement,
		      const uint64_t *addresses, size_t count, struct signature *out)
{
	OWNED_FD int fd = mappable_fd(dwarf);
	OWNED_FD int supplement_fd = mappable_fd(supplement);
	OWNED_FD int socket = -1;
	rlim_t data_bytes = data_limit();
	struct fd_message files = { { { &(char){ 0 }, 1 } }, { fd, supplement_fd } };
	pid_t child = fd < 0 ? -1 : fd_message__fork(&socket);

	if (child < 0)
		return false;
	if (child == 0)
		serve(addresses, count, data_bytes);

	bool is_whole = fd_message__send(socket, &files) > 0 && collect(socket, count, out);

	log_progress_clear();
	owned__close(&socket);
	if (kill(child, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	return is_whole && !elf_file__changed(dwarf);
}

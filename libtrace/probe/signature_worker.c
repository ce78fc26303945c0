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
#include "libtrace/kern/signals.h"
#include "libtrace/probe/signature.h"
#include "libtrace/sys/fd_message.h"

#define MAX_DATA_BYTES (4ULL << 30)
#define TIMEOUT_MS 30000
#define STEP_MS 100
#define NOBODY 65534

struct answer {
	uint64_t index;
	struct signature signature;
};

static void confine(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};
	OWNED_FD int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	/* If memory runs short, this process is the one to go. */
	if (score >= 0)
		dprintf(score, "1000");
	setrlimit(RLIMIT_DATA, &(struct rlimit){ MAX_DATA_BYTES, MAX_DATA_BYTES });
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

static _Noreturn void serve(const uint64_t *addresses, size_t count)
{
	struct fd_message files = { .parts = { { &(char){ 0 }, 1 } } };

	if (fd_message__receive(CHILD_SOCKET, &files) > 0) {
		confine();
		signatures__walk(files.fds[0], files.fds[1], addresses, count, send_answer);
	}
	_exit(0);
}

static int mappable_fd(const struct elf_file *elf)
{
	struct guarded_file *file = elf ? elf_file__source(elf) : NULL;

	return file ? guarded_file__mappable_fd(file) : -1;
}

static bool is_sound(const struct signature *signature)
{
	return signature->count <= SIGNATURE_MAX_PARAMETERS;
}

static void collect(int socket, size_t count, struct signature *out)
{
	struct pollfd wait = { .fd = socket, .events = POLLIN };
	struct answer answer;

	for (size_t answers = 0, waited_ms = 0; answers < count && !signals__received();) {
		if (poll(&wait, 1, STEP_MS) <= 0) {
			log_progress("reading debug information");
			waited_ms += STEP_MS;
			if (waited_ms < TIMEOUT_MS)
				continue;
		}
		if (recv(socket, &answer, sizeof(answer), MSG_DONTWAIT) != sizeof(answer) ||
		    answer.index >= count || !is_sound(&answer.signature))
			break;
		out[answer.index] = answer.signature;
		answers++;
	}
	log_progress_clear();
}

void signatures__read(const struct elf_file *dwarf, const struct elf_file *supplement,
		      const uint64_t *addresses, size_t count, struct signature *out)
{
	OWNED_FD int fd = mappable_fd(dwarf);
	OWNED_FD int supplement_fd = mappable_fd(supplement);
	OWNED_FD int socket = -1;
	struct fd_message files = { { { &(char){ 0 }, 1 } }, { fd, supplement_fd } };
	pid_t child = fd < 0 ? -1 : fd_message__fork(&socket);

	if (child < 0)
		return;
	if (child == 0)
		serve(addresses, count);
	if (fd_message__send(socket, &files) > 0)
		collect(socket, count, out);
	owned__close(&socket);
	if (kill(child, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
}

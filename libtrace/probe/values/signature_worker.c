/* The process in which libdw reads signatures. It answers one set of addresses, and ends. */
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/sys/signals.h"
#include "libtrace/probe/values/signature.h"
#include "libtrace/sym/sandbox.h"
#include "libtrace/guard/fd_message.h"

#define TIMEOUT_MS 30000
#define STEP_MS 100

/* An index one past the last says that there are no more. */
struct answer {
	uint64_t index;
	struct signature signature;
};

static void send_answer(size_t index, const struct signature *signature)
{
	struct answer answer = { index, *signature };

	TEMP_FAILURE_RETRY(send(CHILD_SOCKET, &answer, sizeof(answer), MSG_NOSIGNAL));
}

static _Noreturn void serve(const uint64_t *addresses, size_t count, const struct sandbox *sandbox)
{
	struct fd_message files = { .parts = { { &(char){ 0 }, 1 } } };

	if (fd_message__receive(CHILD_SOCKET, &files) > 0) {
		sandbox__enter(sandbox, 0);
		if (signatures__walk(files.fds[0], files.fds[1], addresses, count, send_answer))
			send_answer(count, &(struct signature){});
	}
	_exit(0);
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
	OWNED_FD int fd = elf_file__mappable_fd(dwarf);
	OWNED_FD int supplement_fd = elf_file__mappable_fd(supplement);
	OWNED_FD int socket = -1;
	struct sandbox sandbox = sandbox__plan();
	struct fd_message files = { { { &(char){ 0 }, 1 } }, { fd, supplement_fd } };
	pid_t child = fd < 0 ? -1 : fd_message__fork(&socket);

	if (child < 0)
		return false;
	if (child == 0)
		serve(addresses, count, &sandbox);

	bool is_whole = fd_message__send(socket, &files) > 0 && collect(socket, count, out);

	log_progress_clear();
	owned__close(&socket);
	if (kill(child, SIGKILL) == 0)
		TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	return is_whole && !elf_file__changed(dwarf);
}

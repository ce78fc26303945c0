#include "libtrace/target/command.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "libtrace/base/log.h"
#include "libtrace/base/owned.h"
#include "libtrace/target/loading.h"
#include "libtrace/sys/signals.h"

/* Ctrl-C reaches the command too, which gets this long to exit. */
#define GRACE_MS 1000

static _Noreturn void run_child(int channel, char **argv, bool stdout_to_stderr)
{
	char go;

	signals__restore();
	if (read(channel, &go, 1) != 1)
		_exit(1);
	if (stdout_to_stderr)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	execvp(argv[0], argv);

	int cause = errno;

	send(channel, &cause, sizeof(cause), MSG_NOSIGNAL);
	_exit(1);
}

int command__prepare(struct command *command, char **argv, bool stdout_to_stderr)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return log_errno(-errno, "cannot run %s", argv[0]);

	OWNED_FD int ours = ends[0];
	OWNED_FD int theirs = ends[1];
	pid_t child = fork();

	if (child < 0)
		return log_errno(-errno, "cannot run %s", argv[0]);
	if (child == 0) {
		close(ours);
		run_child(theirs, argv, stdout_to_stderr);
	}
	*command = (struct command){ .name = argv[0], .tgid = child, .channel = TAKE_FD(ours) };
	return 0;
}

int command__release(struct command *command)
{
	int cause;

	if (signals__received())
		return log_error(-EINTR, "interrupted before %s started", command->name);

	bool is_held = command->is_loaded && loading__hold(command->tgid);
	bool is_sent = send(command->channel, "", 1, MSG_NOSIGNAL) == 1;

	if (is_held)
		loading__run(command->tgid, command->is_loaded, command->context);
	/* A successful exec closes the other end. */
	if (is_sent && read(command->channel, &cause, sizeof(cause)) == sizeof(cause))
		return log_errno(-cause, "cannot run %s", command->name);
	command->released = true;
	return 0;
}

int command__wait(struct command *command, int signal_fd)
{
	OWNED_FD int exit_fd = (int)syscall(SYS_pidfd_open, command->tgid, 0);
	struct pollfd fds[] = { { .fd = exit_fd, .events = POLLIN },
				{ .fd = signal_fd, .events = POLLIN } };
	int status;

	if (poll(fds, 1, 0) == 0 && !signals__received()) {
		/* With no terminal too, since the wait would look like a hang. */
		if (poll(fds, 2, log_is_terminal() ? 0 : GRACE_MS) == 0)
			log_warn("tracing has ended; waiting for %s (PID %d) to exit",
				 command->name, command->tgid);
		while (poll(fds, 2, -1) < 0 && errno == EINTR)
			continue;
	}
	poll(fds, 1, GRACE_MS);
	if (waitpid(command->tgid, &status, WNOHANG) != command->tgid) {
		log_warn("%s is still running, as PID %d", command->name, command->tgid);
		return 128 + signals__received();
	}
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

void command__done(struct command *command)
{
	if (!command->tgid)
		return;
	close(command->channel);
	if (!command->released)
		waitpid(command->tgid, NULL, 0);
	command->tgid = 0;
}

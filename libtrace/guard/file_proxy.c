#include "libtrace/guard/file_proxy.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/guard/fd_message.h"

/* Each call that is still unanswered halves it, so that many files on one mount cost little. */
#define PATIENCE_MS 2000
#define MAX_HALVINGS 3
/* With this many, every call fails at once. */
#define MAX_UNANSWERED 256
#define PING_PATIENCE_MS 10000
#define EXIT_PATIENCE_MS 250

struct question {
	uint64_t serial;
	int (*job)(struct file_call *call); /* NULL for a ping */
	size_t out_size;
};

struct answer {
	uint64_t serial;
	int64_t result;
};

static struct {
	pid_t child;
	int socket;
	uint64_t serial;
	unsigned int unanswered;
	bool has_died;
} proxy;

static atomic_int idle_threads;

static void *serve(void *unused);

/* One thread is always listening, whatever becomes of those at work. */
static void leave_a_listener(void)
{
	pthread_t thread;

	if (--idle_threads > 0)
		return;
	idle_threads++;
	if (pthread_create(&thread, NULL, serve, NULL))
		idle_threads--;
}

static void serve_one(void *in, void *out)
{
	struct question question;
	struct fd_message asked = { .parts = { { &question, sizeof(question) },
					       { in, FILE_CALL_MAX_BYTES } } };

	if (fd_message__receive(CHILD_SOCKET, &asked) <= 0)
		_exit(0);
	leave_a_listener();

	struct file_call call = { .fd = asked.fds[0],
				  .ret_fd = -1,
				  .in = in,
				  .out = memset(out, 0, question.out_size),
				  .out_size = question.out_size };
	struct answer answer = { question.serial, question.job ? question.job(&call) : 0 };

	idle_threads++;
	fd_message__send(CHILD_SOCKET, &(struct fd_message){ { { &answer, sizeof(answer) },
							       { out, question.out_size } },
							     { call.ret_fd, -1 } });
	owned__close(&call.fd);
	owned__close(&call.ret_fd);
}

static void *serve(void *unused)
{
	void *in = mem__alloc(FILE_CALL_MAX_BYTES, 1), *out = mem__alloc(FILE_CALL_MAX_BYTES, 1);

	for (;;)
		serve_one(in, out);
	return NULL;
}

/* It ends when its socket does, so it outlasts the Ctrl-C after which the report is made. */
static void become_proxy(void)
{
	struct rlimit descriptors;
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
		descriptors.rlim_cur = descriptors.rlim_max;
		setrlimit(RLIMIT_NOFILE, &descriptors);
	}
	/* The tool keeps to the budget, and each of these threads takes little. */
	mem__guard(NULL);
	idle_threads = 1;
	serve(NULL);
}

void file_proxy__start(void)
{
	if (proxy.child)
		return;

	pid_t child = fd_message__fork(&proxy.socket);

	if (child == 0)
		become_proxy();
	proxy.child = MAX(child, 0);
	proxy.unanswered = 0;
}

static bool is_readable(int fd, int64_t timeout_ms)
{
	struct pollfd wait = { .fd = fd, .events = POLLIN };

	return TEMP_FAILURE_RETRY(poll(&wait, 1, (int)MAX(timeout_ms, 0))) > 0;
}

void file_proxy__stop(void)
{
	if (!proxy.child)
		return;

	OWNED_FD int exit_fd = (int)syscall(SYS_pidfd_open, proxy.child, 0);

	owned__close(&proxy.socket);
	if (!proxy.unanswered && is_readable(exit_fd, EXIT_PATIENCE_MS))
		waitpid(proxy.child, NULL, WNOHANG);
	proxy.child = 0;
}

uint32_t file_proxy__tgid(void)
{
	return proxy.child;
}

bool file_proxy__take_death(void)
{
	bool has_died = proxy.has_died;

	proxy.has_died = false;
	return has_died;
}

static bool ask(const struct file_call *call)
{
	struct question question = { ++proxy.serial, call->job, call->out_size };
	struct fd_message message = { { { &question, sizeof(question) },
					{ (void *)call->in, call->in_size } },
				      { call->fd, -1 } };
	bool sent = fd_message__send(proxy.socket, &message) > 0;

	proxy.unanswered += sent;
	return sent;
}

static int64_t now_ms(void)
{
	return (int64_t)(clock__monotonic_ns() / NSEC_PER_MSEC);
}

/*
 * Waits for the answer with this serial number or a later one, and drops earlier ones.
 * Returns 0, -ETIMEDOUT or -EPIPE.
 */
static int await(struct file_call *call, uint64_t serial, int timeout_ms, struct answer *ret_answer)
{
	for (int64_t end_ms = now_ms() + timeout_ms;
	     is_readable(proxy.socket, end_ms - now_ms());) {
		struct fd_message message = { .parts = { { ret_answer, sizeof(*ret_answer) },
							 { call->out, call->out_size } } };

		if (fd_message__receive(proxy.socket, &message) <= 0)
			return -EPIPE;
		proxy.unanswered--;
		if (ret_answer->serial >= serial) {
			call->ret_fd = message.fds[0];
			return 0;
		}
		owned__close(&message.fds[0]);
	}
	return -ETIMEDOUT;
}

/* The second half of the wait starts only once the proxy has shown that it gets to run at all. */
static int exchange(struct file_call *call, struct answer *ret_answer)
{
	int half_ms = (PATIENCE_MS >> MIN(proxy.unanswered, MAX_HALVINGS)) / 2;

	if (!ask(call))
		return -EPIPE;

	uint64_t serial = proxy.serial;
	int err = await(call, serial, half_ms, ret_answer);

	if (err != -ETIMEDOUT)
		return err;
	if (!ask(&(struct file_call){ .fd = -1 }))
		return -EPIPE;
	err = await(call, serial, PING_PATIENCE_MS, ret_answer);
	if (err == -ETIMEDOUT)
		proxy.unanswered = MAX_UNANSWERED;
	if (err || ret_answer->serial == serial)
		return err;
	return await(call, serial, half_ms, ret_answer);
}

int file_proxy__call(struct file_call *call)
{
	struct answer answer = {};

	call->ret_fd = -1;
	if (!proxy.child)
		return call->job(call);

	int err = proxy.unanswered >= MAX_UNANSWERED ? await(call, UINT64_MAX, 0, &answer) : 0;

	if (err != -EPIPE)
		err = proxy.unanswered >= MAX_UNANSWERED ? -ETIMEDOUT : exchange(call, &answer);

	/* Someone has killed it. The files that it held are lost, and others are read directly. */
	if (err == -EPIPE) {
		proxy.has_died = true;
		file_proxy__stop();
	}
	return err ?: (int)answer.result;
}

#include "libtrace/guard/child.h"

#include <grp.h>
#include <linux/capability.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sys/descriptors.h"
#include "libtrace/sys/memory_budget.h"

/* Each call that is still unanswered halves it, so that many files on one mount cost little. */
#define PROXY_PATIENCE_MS 2000
#define MAX_HALVINGS 3
/* With this many, every call fails at once, until some are answered. */
#define MAX_UNANSWERED 256
#define PING_PATIENCE_MS 10000
#define PARSER_PATIENCE_MS 30000
#define EXIT_PATIENCE_MS 250
#define STEP_MS 100

#define MAX_PARSER_BYTES (4LL << 30)
#define NOBODY 65534
/* The child's end, and its only descriptor at first. */
#define CHILD_SOCKET 3

/* Of a question, and again of its answer. */
struct head {
	uint64_t serial;
	int (*job)(struct child_call *call); /* NULL for a ping */
	size_t out_size;
	int64_t result;
};

union descriptors {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(2 * sizeof(int))];
};

static bool send_message(int socket, struct head *head, const void *body, size_t size,
			 const int fds[2])
{
	struct iovec parts[] = { { head, sizeof(*head) }, { (void *)body, size } };
	size_t fd_bytes = (fds[0] < 0 ? 0 : fds[1] < 0 ? 1 : 2) * sizeof(int);
	union descriptors control = { .header = { .cmsg_len = CMSG_LEN(fd_bytes),
						  .cmsg_level = SOL_SOCKET,
						  .cmsg_type = SCM_RIGHTS } };
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = ARRAY_SIZE(parts),
				  .msg_control = &control,
				  .msg_controllen = fd_bytes ? CMSG_SPACE(fd_bytes) : 0 };

	memcpy(CMSG_DATA(&control.header), fds, fd_bytes);
	return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) > 0;
}

/* The body's size, or less than 0. With NULL for ret_fds, no descriptor is let in. */
static ssize_t receive_message(int socket, struct head *head, void *body, size_t size, int *ret_fds)
{
	struct iovec parts[] = { { head, sizeof(*head) }, { body, size } };
	union descriptors control = {};
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = ARRAY_SIZE(parts),
				  .msg_control = &control,
				  .msg_controllen = ret_fds ? sizeof(control) : 0 };
	ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));

	if (ret_fds && control.header.cmsg_len)
		memcpy(ret_fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
	return got - (ssize_t)sizeof(*head);
}

static void set_limit(int resource, rlim_t soft, rlim_t hard)
{
	struct rlimit limit;

	if (getrlimit(resource, &limit) == 0) {
		limit.rlim_max = MIN(hard, limit.rlim_max);
		limit.rlim_cur = MIN(soft, limit.rlim_max);
		setrlimit(resource, &limit);
	}
}

static atomic_int idle_threads = 1;

static _Noreturn void *serve(void *child);

/* One thread is always listening, whatever becomes of those at work. */
static void leave_a_listener(struct child *child)
{
	pthread_t thread;

	if (--idle_threads > 0)
		return;
	idle_threads++;
	if (pthread_create(&thread, NULL, serve, child))
		idle_threads--;
}

static void serve_one(struct child *child, void *in, void *out)
{
	struct child_call call = { .fds = { -1, -1 }, .ret_fd = -1, .in = in };
	struct head head;

	/* A parser gets descriptors only from a message, so libdw opens no path that it reads. */
	if (child->is_parser)
		set_limit(RLIMIT_NOFILE, CHILD_SOCKET, CHILD_SOCKET);
	if (receive_message(CHILD_SOCKET, &head, in, CHILD_MAX_BYTES, call.fds) < 0)
		_exit(0);
	if (child->is_parser)
		set_limit(RLIMIT_NOFILE, 0, CHILD_SOCKET);
	else
		leave_a_listener(child);

	call.out = memset(out, 0, head.out_size);
	call.out_size = head.out_size;
	head.result = head.job ? head.job(&call) : 0;
	idle_threads++;
	send_message(CHILD_SOCKET, &head, out, call.out_size, (int[]){ call.ret_fd, -1 });
	owned__close(&call.fds[0]);
	owned__close(&call.fds[1]);
	owned__close(&call.ret_fd);
}

static _Noreturn void *serve(void *child)
{
	void *in = mem__resize(NULL, 1, CHILD_MAX_BYTES),
	     *out = mem__resize(NULL, 1, CHILD_MAX_BYTES);

	for (;;)
		serve_one(child, in, out);
}

/* Each step narrows what a fault in a parser could do; none is needed for right answers. */
static void give_up_privilege(const struct child *child)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {};

	if (child->max_data_bytes)
		set_limit(RLIMIT_DATA, child->max_data_bytes, child->max_data_bytes);
	if (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY))
		syscall(SYS_capset, &header, none);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_DUMPABLE, 0);
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* It ends when its socket does, so it outlasts the Ctrl-C after which the report is made. */
static _Noreturn void become(struct child *child, int socket)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	dup2(socket, CHILD_SOCKET);
	for (int fd = 0; fd < CHILD_SOCKET; fd++)
		close(fd);
	closefrom(CHILD_SOCKET + 1);
	/* A proxy may start before the tool's budget does, and must be killed as readily. */
	if (!child->is_parser)
		memory_budget__start();
	/* A parser has its own limit, and a proxy's threads take little. */
	mem__guard(NULL);
	set_limit(RLIMIT_NOFILE, RLIM_INFINITY, RLIM_INFINITY);
	if (child->is_parser)
		give_up_privilege(child);
	serve(child);
}

/* What RLIMIT_DATA counts. */
static uint64_t data_bytes(pid_t tgid)
{
	OWNED_MEM char *path = mem__printf("/proc/%d/statm", tgid);
	OWNED_FILE FILE *sizes = fopen(path, "re");
	char pages[24];

	if (!sizes || fscanf(sizes, "%*s %*s %*s %*s %*s %23s", pages) != 1)
		return 0;
	return strtoull(pages, NULL, 10) * getpagesize();
}

/* It may add half of what can be spared. The other half is for what the tool keeps meanwhile. */
static void plan_memory(struct child *child)
{
	int64_t added = memory_budget__spare(2 * MAX_PARSER_BYTES) / 2;
	/* Under a sanitizer, this is terabytes of address space. */
	uint64_t inherited = data_bytes(getpid());

	child->max_data_bytes = inherited ? inherited + MIN(MAX(added, 0), MAX_PARSER_BYTES) : 0;
	child->is_short_of_memory = added < MAX_PARSER_BYTES;
}

bool child__has_room(const struct child *child, uint64_t bytes)
{
	return !child->is_short_of_memory || !child->max_data_bytes ||
	       data_bytes(child->tgid) + bytes < child->max_data_bytes;
}

int child__start(struct child *child)
{
	int ends[2];

	if (child->tgid)
		return 0;
	if (child->is_parser)
		plan_memory(child);
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return descriptors__note(-errno);

	OWNED_FD int ours = ends[0];
	OWNED_FD int theirs = ends[1];
	pid_t tgid = fork();

	if (tgid < 0)
		return -errno;
	if (tgid == 0)
		become(child, theirs);
	child->tgid = tgid;
	child->socket = TAKE_FD(ours);
	child->generation++;
	child->unanswered = 0;
	child->is_silent = false;
	return 0;
}

static bool is_readable(int fd, int64_t timeout_ms)
{
	struct pollfd wait = { .fd = fd, .events = POLLIN };

	return TEMP_FAILURE_RETRY(poll(&wait, 1, (int)MAX(timeout_ms, 0))) > 0;
}

void child__stop(struct child *child)
{
	if (!child->tgid)
		return;
	owned__close(&child->socket);
	if (child->is_parser && kill(child->tgid, SIGKILL) == 0) {
		TEMP_FAILURE_RETRY(waitpid(child->tgid, NULL, 0));
	} else {
		OWNED_FD int exit_fd = (int)syscall(SYS_pidfd_open, child->tgid, 0);

		is_readable(exit_fd, child->unanswered ? 0 : EXIT_PATIENCE_MS);
		waitpid(child->tgid, NULL, WNOHANG);
	}
	child->tgid = 0;
}

static bool ask(struct child *child, const struct child_call *call)
{
	struct head head = { ++child->serial, call->job, call->out_size, 0 };

	child->unanswered++;
	return send_message(child->socket, &head, call->in, call->in_size, call->fds);
}

static int64_t now_ms(void)
{
	return (int64_t)(clock__monotonic_ns() / NSEC_PER_MSEC);
}

/*
 * Waits for the answer with this serial number or a later one, and drops earlier ones.
 * Returns 0, -ETIMEDOUT or -EPIPE.
 */
static int await(struct child *child, struct child_call *call, uint64_t serial, int timeout_ms,
		 struct head *ret_head)
{
	for (int64_t end_ms = now_ms() + timeout_ms; child->unanswered;) {
		int fds[2] = { -1, -1 };

		if (!is_readable(child->socket, MIN(end_ms - now_ms(), STEP_MS))) {
			if (now_ms() >= end_ms || (child->keeps_waiting && !child->keeps_waiting()))
				break;
			continue;
		}

		ssize_t size = receive_message(child->socket, ret_head, call->out, call->out_size,
					       child->is_parser ? NULL : fds);

		if (size < 0)
			return -EPIPE;
		child->unanswered--;
		child->is_silent = false;
		if (ret_head->serial == serial) {
			call->ret_fd = TAKE_FD(fds[0]);
			call->out_size = size;
		}
		owned__close(&fds[0]);
		if (ret_head->serial >= serial)
			return 0;
	}
	return -ETIMEDOUT;
}

/* The second half of the wait starts only once the proxy has shown that it gets to run at all. */
static int await_proxy(struct child *child, struct child_call *call, struct head *ret_head)
{
	int half_ms = (PROXY_PATIENCE_MS >> MIN(child->unanswered - 1, MAX_HALVINGS)) / 2;
	uint64_t serial = child->serial;
	int err = await(child, call, serial, half_ms, ret_head);

	if (err != -ETIMEDOUT)
		return err;
	if (!ask(child, &(struct child_call){ .fds = { -1, -1 } }))
		return -EPIPE;
	err = await(child, call, serial, PING_PATIENCE_MS, ret_head);
	child->is_silent = err == -ETIMEDOUT;
	if (err || ret_head->serial == serial)
		return err;
	return await(child, call, serial, half_ms, ret_head);
}

static bool is_stuck(const struct child *child)
{
	return child->is_silent || child->unanswered >= MAX_UNANSWERED;
}

static int exchange(struct child *child, struct child_call *call, struct head *ret_head)
{
	if (is_stuck(child) && await(child, call, UINT64_MAX, 0, ret_head) == -EPIPE)
		return -EPIPE;
	if (is_stuck(child))
		return -ETIMEDOUT;
	if (!ask(child, call))
		return -EPIPE;
	if (child->is_parser)
		return await(child, call, child->serial, PARSER_PATIENCE_MS, ret_head);
	return await_proxy(child, call, ret_head);
}

int child__call(struct child *child, struct child_call *call)
{
	struct head head = {};

	call->ret_fd = -1;

	int err = child__start(child) ?: exchange(child, call, &head);

	if (err == -EPIPE || (err && child->is_parser))
		child__stop(child);
	return err ?: (int)head.result;
}

/*
 * Starts a thread for each argument, ROLE or ROLE=PATH, that is named after the role and stays in
 * one state. Prints "ready" once all have begun, and ends when stdin does.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/workloads/steady.h"

#define PAGE 65536 /* the largest that a kernel may use */
#define MAPPED_BYTES (8 << 20)
#define THRASHED_BYTES (1 << 30)
#define HOARDED_BYTES (64 << 20)
#define NAP_US 20000
#define LONG_S 1000

static pthread_barrier_t begun;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int sockets[2], silent_pipe[2], ping_pipe[2], pong_pipe[2];

static void pass_byte(int from, int to)
{
	char byte = 0;

	if ((from >= 0 && read(from, &byte, 1) != 1) || (to >= 0 && write(to, &byte, 1) != 1))
		err(1, "pass a byte");
}

static void compute(int fd)
{
	spin(1000000);
}

/* From CPU to CPU, so that a group's quota runs out just as it arrives. */
static void hop(int fd)
{
	static cpu_set_t allowed;
	static long turn;

	if (!turn)
		sched_getaffinity(0, sizeof(allowed), &allowed);
	pin(pthread_self(), &allowed, ++turn);
}

static void drain(int fd)
{
	static char buffer[1 << 20];

	if (read(fd, buffer, sizeof(buffer)) < 0)
		err(1, "read");
}

static void nap(int fd)
{
	usleep(NAP_US);
}

static void never(int fd)
{
	poll(NULL, 0, -1);
}

/* After a stop, the kernel resumes the next three as restart_syscall. */
static void wait_timed(int fd)
{
	static int word;

	syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){ .tv_sec = LONG_S });
}

static void poll_timed(int fd)
{
	poll(&(struct pollfd){ .fd = silent_pipe[0], .events = POLLIN }, 1, LONG_S * 1000);
}

static void sleep_long(int fd)
{
	sleep(LONG_S);
}

static int pause_until_orphaned(void *unused)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pause();
}

static void wait_in_vfork(int fd)
{
	static char stack[PAGE] __attribute__((aligned(16)));

	if (clone(pause_until_orphaned, stack + sizeof(stack), CLONE_VFORK | SIGCHLD, NULL) < 0)
		err(1, "clone");
}

/* One of these at a time holds the mutex and naps, while the others wait for it. */
static void contend(int fd)
{
	pthread_mutex_lock(&mutex);
	usleep(NAP_US);
	pthread_mutex_unlock(&mutex);
}

static void send_slowly(int fd)
{
	usleep(NAP_US);
	pass_byte(-1, sockets[1]);
}

static void receive(int fd)
{
	pass_byte(sockets[0], -1);
}

static void read_silent_pipe(int fd)
{
	pass_byte(silent_pipe[0], -1);
}

static void ping(int fd)
{
	pass_byte(-1, ping_pipe[1]);
	pass_byte(pong_pipe[0], -1);
}

static void pong(int fd)
{
	pass_byte(ping_pipe[0], pong_pipe[1]);
}

static void read_disk(int fd)
{
	static char block[4096] __attribute__((aligned(4096)));

	if (pread(fd, block, sizeof(block), 0) < 0)
		err(1, "pread");
}

static void touch_mapped(int fd, size_t size)
{
	volatile char *pages = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);

	if (pages == MAP_FAILED)
		err(1, "mmap");
	for (size_t offset = 0; offset < size; offset += PAGE)
		(void)pages[offset];
	munmap((void *)pages, size);
}

static void fault(int fd)
{
	touch_mapped(fd, MAPPED_BYTES);
}

static void thrash(int fd)
{
	touch_mapped(fd, THRASHED_BYTES);
}

static void hoard(int fd)
{
	if (mmap(NULL, HOARDED_BYTES, PROT_READ | PROT_WRITE,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0) == MAP_FAILED)
		err(1, "mmap");
	sleep(LONG_S);
}

static const struct role {
	const char *name;
	void (*step)(int fd);
	int open_flags;
} roles[] = {
	{ "spin", compute, 0 },	    { "drain", drain, 0 },	     { "nap", nap, 0 },
	{ "never", never, 0 },	    { "contend", contend, 0 },	     { "send", send_slowly, 0 },
	{ "receive", receive, 0 },  { "pipe", read_silent_pipe, 0 }, { "ping", ping, 0 },
	{ "pong", pong, 0 },	    { "read", read_disk, O_DIRECT }, { "fault", fault, 0 },
	{ "futex", wait_timed, 0 }, { "poll", poll_timed, 0 },	     { "sleep", sleep_long, 0 },
	{ "thrash", thrash, 0 },    { "vfork", wait_in_vfork, 0 },   { "hop", hop, 0 },
	{ "hoard", hoard, 0 },
};

static void *play(void *argument)
{
	char *path = argument, *name = strsep(&path, "=");
	const struct role *role = roles;

	while (strcmp(role->name, name) != 0) {
		if (++role == roles + sizeof(roles) / sizeof(roles[0]))
			errx(2, "no role %s", name);
	}

	int fd = path ? open(path, role->open_flags) : -1;

	if (path && fd < 0)
		err(1, "%s", path);
	prctl(PR_SET_NAME, name);
	pthread_barrier_wait(&begun);
	for (;;)
		role->step(fd);
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) || pipe(silent_pipe) || pipe(ping_pipe) ||
	    pipe(pong_pipe))
		err(1, "descriptors");
	pthread_barrier_init(&begun, NULL, argc);
	for (int i = 1; i < argc; i++) {
		if (pthread_create(&thread, NULL, play, argv[i]))
			errx(1, "cannot start a thread");
	}
	pthread_barrier_wait(&begun);
	say("ready");
	while (getchar() != EOF)
		;
	return 0;
}

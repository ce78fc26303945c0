/*
 * usage: callers MODE [COUNT [PER_SECOND]]
 * Known system calls, after a line or the end of input. The modes are in main().
 * Prints the CPU time that they took, its children's included, and ends after another line.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>

#include "tests/workloads/steady.h"

#define BURST 100

static void open_with(int directory, const char *name, struct open_how how)
{
	close((int)syscall(SYS_openat2, directory, name, &how, sizeof(how)));
}

/* In a folder that has "sub/file". */
FRAME static void open_in_each_way(long unused)
{
	int sub = open("sub", O_RDONLY | O_DIRECTORY);

	close(openat(sub, "./file", O_WRONLY | O_APPEND));
	open_with(sub, "new", (struct open_how){ .flags = O_RDWR | O_CREAT, .mode = 0640 });
	open_with(sub, "/file", (struct open_how){ .resolve = RESOLVE_IN_ROOT });
	close(creat("made\n", 0600));
	close(open("/no/such/file", O_RDONLY));
	close(openat(999, "nowhere", O_RDONLY));
	syscall(SYS_openat, AT_FDCWD, 1, O_RDONLY);
	if (chdir("/proc/sys") == 0) /* below a mount */
		close(open(".", O_RDONLY));
	close(sub);
}

/* Number 5 is fstat to a 64-bit call. */
FRAME static void open_as_32_bit(long unused)
{
#ifdef __x86_64__
	char *name = mmap(NULL, 4096, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_32BIT, -1, 0);
	long result = 5;

	strcpy(name, "/dev/zero");
	asm volatile("int $0x80"
		     : "+a"(result)
		     : "b"(name), "c"(0)
		     : "r8", "r9", "r10", "r11", "memory");
#endif
}

FRAME static void open_once(long unused)
{
	close(open("/dev/null", O_RDONLY));
	NO_TAIL_CALL();
}

/* Of the disk that $DISK names. */
FRAME static void read_once(long index)
{
	static char block[4096] __attribute__((aligned(4096)));
	static int fd;

	if (!index)
		fd = open(getenv("DISK") ?: "", O_RDONLY | O_DIRECT);
	if (pread(fd, block, sizeof(block), 0) < 0)
		err(1, "read");
}

static void wait_for(pid_t child)
{
	if (child == 0)
		_exit(0);
	waitpid(child, NULL, 0);
}

/* As a shell does, when it searches the PATH. */
FRAME static void fail_to_exec(long index)
{
	execl("/no/such/program", "absent", "two words", NULL);
	NO_TAIL_CALL();
}

FRAME static void exec_once(long index)
{
	pid_t child = fork();

	if (child == 0 && index % 2)
		syscall(SYS_execveat, AT_FDCWD, "/bin/true", (char *[]){ "true", "at", NULL }, NULL,
			0);
	else if (child == 0)
		execl("/bin/true", "true", "plain", NULL);
	wait_for(child);
}

/* Some tracers miss execveat. */
static void exec_plainly(long index)
{
	exec_once(0);
}

static void on_signal(int number)
{
}

FRAME static void make_calls(long index)
{
	syscall(SYS_getppid);
	syscall(SYS_fchdir, index % 4 ? -1 : STDIN_FILENO); /* EBADF, or ENOTDIR */
	if (index)
		return;
	signal(SIGUSR1, on_signal);
	raise(SIGUSR1);
	wait_for(fork());
	fprintf(stderr, "%ld\n", (long)nap_ns(20 * MS));
}

/* Two connections end: the client's, and the server's. */
FRAME static void connect_once(long index)
{
	static struct sockaddr_in address = { .sin_family = AF_INET };
	static int listener;
	socklen_t size = sizeof(address);

	if (!index) {
		listener = socket(AF_INET, SOCK_STREAM, 0);
		address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
		if (bind(listener, (void *)&address, size) || listen(listener, 8) ||
		    getsockname(listener, (void *)&address, &size))
			err(1, "listen");
	}

	int client = socket(AF_INET, SOCK_STREAM, 0);

	if (connect(client, (void *)&address, size))
		err(1, "connect");

	int server = accept(listener, NULL, NULL);

	/* A reset leaves nothing in TIME_WAIT, to use up the ports. */
	setsockopt(client, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
	close(client);
	if (read(server, &size, 1) >= 0)
		errx(1, "no reset");
	close(server);
}

static long cpu_ns(void)
{
	struct rusage children;

	getrusage(RUSAGE_CHILDREN, &children);
	timeradd(&children.ru_utime, &children.ru_stime, &children.ru_utime);
	return clock_ns(CLOCK_PROCESS_CPUTIME_ID) + children.ru_utime.tv_sec * 1000 * MS +
	       children.ru_utime.tv_usec * 1000;
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*act)(long index);
	} modes[] = { { "ways", open_in_each_way }, { "open32", open_as_32_bit },
		      { "open", open_once },	    { "fail", fail_to_exec },
		      { "exec", exec_once },	    { "calls", make_calls },
		      { "connect", connect_once },  { "read", read_once },
		      { "execve", exec_plainly } };
	long count = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
	long per_second = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
	size_t mode = 0;

	while (argc < 2 || strcmp(modes[mode].name, argv[1]) != 0) {
		if (++mode == sizeof(modes) / sizeof(*modes))
			errx(2, "usage: callers MODE [COUNT [PER_SECOND]]");
	}
	say("ready");
	getchar();

	long before_ns = cpu_ns();

	for (long i = 0, began_ns = clock_ns(CLOCK_MONOTONIC); i < count; i++) {
		modes[mode].act(i);
		if (per_second && i % BURST == 0 &&
		    clock_ns(CLOCK_MONOTONIC) - began_ns < i * 1000000000 / per_second)
			usleep(BURST * 1000000 / per_second);
	}
	printf("%ld\n", cpu_ns() - before_ns);
	fflush(stdout);
	getchar();
	return 0;
}

/*
 * A web tier that asks a store, each a process with a thread for each connection. It prints the
 * web tier's port and the store's PID. The letter after "GET /" plants a cause, and the number
 * after that says how many milliseconds: l  the store's compactor holds its lock     c  the web
 * tier computes f  it syncs the file in $JOURNAL            r  it asks the server at $REMOTE, port
 * 80 h  the compactor keeps the lock for good With the argument "unix", the tiers talk through a
 * Unix socket. With "demo" it is its own client.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "tests/workloads/steady.h"

#define REPLY "HTTP/1.1 204 No Content\r\n\r\n"

struct server {
	int listener;
	union {
		struct sockaddr any;
		struct sockaddr_in inet;
		struct sockaddr_un local;
	} address;
	socklen_t size;
};

static struct server web, store;
static pthread_mutex_t index_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t compaction_wanted, compaction_begun;
static long compaction_ms;

static void check(int result)
{
	if (result < 0) {
		perror("tiers");
		exit(1);
	}
}

static void listen_locally(struct server *server, int family)
{
	server->listener = socket(family, SOCK_STREAM, 0);
	server->address.any.sa_family = family;
	if (family == AF_INET)
		server->address.inet.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	server->size = sizeof(server->address);
	check(bind(server->listener, &server->address.any,
		   family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(sa_family_t)));
	check(listen(server->listener, 64));
	check(getsockname(server->listener, &server->address.any, &server->size));
}

static int dial(const struct server *server)
{
	int fd = socket(server->address.any.sa_family, SOCK_STREAM, 0);

	check(connect(fd, &server->address.any, server->size));
	return fd;
}

INLINED void exchange(int fd, const char *request)
{
	char reply[128];

	check((int)write(fd, request, strlen(request)));
	check((int)read(fd, reply, sizeof(reply)));
}

FRAME static void rewrite_index(void)
{
	nap_ns(compaction_ms * MS);
	NO_TAIL_CALL();
}

FRAME static void *compact(void *unused)
{
	prctl(PR_SET_NAME, "compactor");
	while (!sem_wait(&compaction_wanted)) {
		pthread_mutex_lock(&index_lock);
		sem_post(&compaction_begun);
		rewrite_index();
		pthread_mutex_unlock(&index_lock);
	}
	return NULL;
}

FRAME static void read_row(void)
{
	pthread_mutex_lock(&index_lock);
	pthread_mutex_unlock(&index_lock);
	NO_TAIL_CALL();
}

FRAME static void *serve_store(void *argument)
{
	int fd = (int)(long)argument;

	for (char request[128] = ""; read(fd, request, sizeof(request) - 1) > 0;) {
		if (request[5] == 'l' || request[5] == 'h') {
			compaction_ms = request[5] == 'l' ? atol(request + 6) : 1000000;
			sem_post(&compaction_wanted);
			sem_wait(&compaction_begun);
		}
		read_row();
		check((int)write(fd, REPLY, strlen(REPLY)));
	}
	close(fd);
	return NULL;
}

FRAME static void ask_store(int fd, const char *request)
{
	exchange(fd, request);
	NO_TAIL_CALL();
}

FRAME static void ask_remote(const char *request)
{
	struct server remote = {
		.address.inet = { AF_INET, htons(80), { inet_addr(getenv("REMOTE") ?: "") }, {} },
		.size = sizeof(struct sockaddr_in)
	};
	int fd = dial(&remote);

	exchange(fd, request);
	close(fd);
}

FRAME static void render(long ms)
{
	int64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + ms * MS;

	while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns)
		spin(20000);
}

FRAME static void sync_journal(long blocks)
{
	static const char block[4096];
	int fd = open(getenv("JOURNAL") ?: "", O_WRONLY);

	/* With gaps, so that they are not merged. */
	for (long i = 0; i < blocks; i++)
		check((int)pwrite(fd, block, sizeof(block), 2 * i * (long)sizeof(block)));
	check(fsync(fd));
	close(fd);
}

FRAME static void *serve_web(void *argument)
{
	int fd = (int)(long)argument, to_store = dial(&store);

	for (char request[128] = ""; read(fd, request, sizeof(request) - 1) > 0;
	     memset(request, 0, sizeof(request))) {
		if (request[5] == 'c')
			render(atol(request + 6));
		else if (request[5] == 'f')
			sync_journal(atol(request + 6));
		else if (request[5] == 'r')
			ask_remote(request);
		else
			ask_store(to_store, request);
		check((int)write(fd, REPLY, strlen(REPLY)));
	}
	close(to_store);
	close(fd);
	return NULL;
}

static void start_thread_at(void *(*function)(void *), long argument)
{
	pthread_t thread;

	check(-pthread_create(&thread, NULL, function, (void *)argument)); // NOLINT
	pthread_detach(thread);
}

static void serve(const struct server *server, const char *name, void *(*serve_one)(void *))
{
	prctl(PR_SET_NAME, name);
	for (int fd; (fd = accept(server->listener, NULL, NULL)) >= 0;)
		start_thread_at(serve_one, fd);
	exit(1);
}

/* The child ends when this process does. */
static pid_t fork_tied(void)
{
	pid_t child = fork();

	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

static void be_client(void)
{
	int fd = dial(&web);

	for (long i = 1;; i++) {
		exchange(fd, i % 250 ? "GET / HTTP/1.1\r\n\r\n" : "GET /l80 HTTP/1.1\r\n\r\n");
		nap_ns(4 * MS);
	}
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";

	listen_locally(&store, strcmp(mode, "unix") == 0 ? AF_UNIX : AF_INET);

	pid_t store_pid = fork_tied();

	if (!store_pid) {
		sem_init(&compaction_wanted, 0, 0);
		sem_init(&compaction_begun, 0, 0);
		start_thread_at(compact, 0);
		serve(&store, "store", serve_store);
	}
	close(store.listener);
	listen_locally(&web, AF_INET);
	if (strcmp(mode, "demo") == 0 && !fork_tied())
		be_client();
	printf("%d %d\n", ntohs(web.address.inet.sin_port), store_pid);
	fflush(stdout);
	serve(&web, "web", serve_web);
}

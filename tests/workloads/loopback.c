/*
 * Threads that talk over loopback TCP. After a line of input, "sender", on the first CPU, makes
 * some connections to "receiver", writes to each, and prints "done". With any argument, "bystander"
 * sends datagrams to nobody on the second CPU.
 */
#include <arpa/inet.h>
#include <err.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "tests/workloads/steady.h"

#define CONNECTIONS 20

static cpu_set_t allowed;

/* On a port that the kernel picks. */
static int bind_to_loopback(int type, struct sockaddr_in *address)
{
	int fd = socket(AF_INET, type, 0);
	socklen_t size = sizeof(*address);

	*address = (struct sockaddr_in){ AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	if (bind(fd, (void *)address, size) || getsockname(fd, (void *)address, &size))
		err(1, "bind");
	return fd;
}

static void become(const char *name, long cpu)
{
	prctl(PR_SET_NAME, name);
	pin(pthread_self(), &allowed, cpu);
}

FRAME static void open_connection(int fd, const struct sockaddr_in *address)
{
	if (connect(fd, (void *)address, sizeof(*address)))
		err(1, "connect");
}

FRAME static void send_request(int fd)
{
	if (write(fd, "", 1) != 1)
		err(1, "write");
}

static void sender(const struct sockaddr_in *address)
{
	become("sender", 0);
	meet_test("ready");
	for (int i = 0; i < CONNECTIONS; i++) {
		int fd = socket(AF_INET, SOCK_STREAM, 0);

		nap_ns(3 * MS);
		open_connection(fd, address);
		nap_ns(3 * MS);
		send_request(fd);
		nap_ns(3 * MS);
		close(fd);
	}
	meet_test("done");
}

static void *receiver(void *listener)
{
	become("receiver", 0);
	for (;;) {
		int fd = accept(*(int *)listener, NULL, NULL);
		char byte;

		while (read(fd, &byte, 1) == 1)
			continue;
		close(fd);
	}
	return NULL;
}

static void *bystander(void *unused)
{
	struct sockaddr_in address;
	int fd = bind_to_loopback(SOCK_DGRAM, &address);

	become("bystander", 1);
	for (;;)
		sendto(fd, "", 1, 0, (void *)&address, sizeof(address));
	return NULL;
}

int main(int argc, char **argv)
{
	struct sockaddr_in address;
	int listener = bind_to_loopback(SOCK_STREAM, &address);
	pthread_t thread;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	if (listen(listener, 16) || pthread_create(&thread, NULL, receiver, &listener) ||
	    (argc > 1 && pthread_create(&thread, NULL, bystander, NULL)))
		errx(1, "cannot start");
	sender(&address);
	return 0;
}

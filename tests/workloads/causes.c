/*
 * Causes the events of docs/one-liners.md. Each line of input is a command and a number, and is
 * answered when it is done. The argument, if any, is a disk to read.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/workloads/steady.h"

#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_running, must_stop;
static const char *disk;

FRAME void exchange(long count)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0), client = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);
	char byte = 0;

	CHECK(!bind(listener, (void *)&address, size) && !listen(listener, 1));
	CHECK(!getsockname(listener, (void *)&address, &size));
	CHECK(!connect(client, (void *)&address, size));

	int server = accept(listener, NULL, NULL);

	while (count--)
		CHECK(write(client, &byte, 1) == 1 && read(server, &byte, 1) == 1);
}

FRAME void read_disk(long count)
{
	static char block[4096] __attribute__((aligned(4096)));
	int fd = open(disk, O_RDONLY | O_DIRECT);

	while (count--)
		CHECK(pread(fd, block, sizeof(block), 0) == sizeof(block));
}

static int compare_slowly(const void *a, const void *b)
{
	usleep(5000);
	return *(const int *)a - *(const int *)b;
}

FRAME void sort(long count)
{
	int pair[2] = { 2, 1 };

	while (count--)
		qsort(pair, 2, sizeof(int), compare_slowly);
}

FRAME void *wait_for_mutex(void *unused)
{
	pthread_mutex_lock(&mutex);
	pthread_mutex_unlock(&mutex);
	return unused;
}

FRAME void hold_mutex(long count)
{
	pthread_t waiter;

	while (count--) {
		pthread_mutex_lock(&mutex);
		pthread_create(&waiter, NULL, wait_for_mutex, NULL);
		/* glibc's lock word is 2 once someone waits. */
		while (__atomic_load_n(&mutex.__data.__lock, __ATOMIC_RELAXED) != 2)
			usleep(100);
		usleep(2000);
		pthread_mutex_unlock(&mutex);
		pthread_join(waiter, NULL);
	}
}

static void map_and_unmap(void)
{
	size_t size = 1 << 20;

	munmap(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE,
		    -1, 0),
	       size);
}

static void *keep_mapping(void *allowed)
{
	pin(pthread_self(), allowed, 1);
	for (is_running = true; !must_stop;)
		map_and_unmap();
	return NULL;
}

/* Two CPUs fight over the address space's lock, and must flush each other's TLBs. */
FRAME void fight(long count)
{
	cpu_set_t allowed;
	pthread_t rival;

	sched_getaffinity(0, sizeof(allowed), &allowed);
	pin(pthread_self(), &allowed, 0);
	pthread_create(&rival, NULL, keep_mapping, &allowed);
	while (!is_running)
		usleep(100);
	while (count--)
		map_and_unmap();
	must_stop = true;
	pthread_join(rival, NULL);
	is_running = must_stop = false;
	sched_setaffinity(0, sizeof(allowed), &allowed);
}

static void obey(const char *name, long count)
{
	static const struct {
		const char *name;
		void (*run)(long count);
	} commands[] = { { "exchange", exchange },
			 { "read_disk", read_disk },
			 { "sort", sort },
			 { "hold_mutex", hold_mutex },
			 { "fight", fight } };

	for (size_t i = 0; i < sizeof(commands) / sizeof(commands[0]); i++) {
		if (strcmp(name, commands[i].name) == 0)
			commands[i].run(count);
	}
	putchar('\n');
}

int main(int argc, char **argv)
{
	disk = argv[1];
	take_commands(obey);
	return 0;
}

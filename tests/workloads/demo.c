/* A toy server for `make demo`: two workers take turns at a lock, and its holder sleeps. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

/* Neither inlined nor left by a tail call, so that each function has a frame. */
#define STEP __attribute__((noinline)) void
#define KEEP_FRAME() asm volatile("")

static pthread_mutex_t database_lock = PTHREAD_MUTEX_INITIALIZER;

STEP wait_for_client(void)
{
	usleep(5000);
	KEEP_FRAME();
}

STEP write_journal(void)
{
	usleep(20000);
	KEEP_FRAME();
}

STEP update_database(void)
{
	pthread_mutex_lock(&database_lock);
	write_journal();
	pthread_mutex_unlock(&database_lock);
	KEEP_FRAME();
}

__attribute__((noinline)) void *serve(void *unused)
{
	for (;;) {
		wait_for_client();
		update_database();
	}
}

int main(void)
{
	pthread_t worker;

	if (pthread_create(&worker, NULL, serve, NULL))
		return 1;
	puts("ready");
	fflush(stdout);
	serve(NULL);
}

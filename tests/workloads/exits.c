/* Ends a child in each way that is named, and prints the way, its id and what wait() gave. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define CROWD 8
#define DELAY_US 100000

static const char *way;
static pthread_t leader;

static int is(const char *name)
{
	return strcmp(way, name) == 0;
}

static void *outlive(void *unused)
{
	prctl(PR_SET_NAME, "worker");
	if (is("exec"))
		execl("/bin/sh", "sh", "-c", "exit 6", NULL);
	pthread_join(leader, NULL);
	if (is("bare"))
		syscall(SYS_exit, 4);
	exit(5);
}

static void *idle(void *unused)
{
	for (;;)
		pause();
	return NULL;
}

static void end(void)
{
	pthread_t thread;

	prctl(PR_SET_NAME, way);
	leader = pthread_self();
	if (is("late"))
		usleep(DELAY_US);
	if (is("late") || is("bare") || is("exec")) {
		pthread_create(&thread, NULL, outlive, NULL);
		if (is("exec"))
			idle(NULL);
		syscall(SYS_exit, 0);
	}
	for (int i = 0; (is("crowd") || is("abort")) && i < CROWD; i++)
		pthread_create(&thread, NULL, idle, NULL);
	if (is("abort")) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 1 << 16, 1 << 16 });
		abort();
	}
	if (is("kill"))
		raise(SIGKILL);
	exit(is("zero") ? 0 : 3);
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		int status;

		way = argv[i];

		pid_t child = fork();

		if (!child)
			end();
		if (child < 0 || waitpid(child, &status, 0) != child)
			return 1;
		dprintf(STDOUT_FILENO, "%s %d %d\n", way, child, status);
	}
	return 0;
}

/* The process behind "-- COMMAND". Each function reports its failure. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct command {
	const char *name;
	pid_t tgid; /* 0 when there is none */
	int channel;
	bool released;
	bool (*is_loaded)(void *context); /* if set, it is held as loading.h says */
	void *context;
};

/* Forks a child that waits before its exec. It gives up if the tool ends first. */
int command__prepare(struct command *command, char **argv, bool stdout_to_stderr);
/* Lets it exec, and fails if that does. */
int command__release(struct command *command);

/*
 * Returns the command's exit status, as a shell would. It waits for one that still runs, but only
 * briefly once the tool has been told to end: the tool never signals its target. The status is then
 * 128 plus the tool's own signal.
 */
int command__wait(struct command *command, int signal_fd);
void command__done(struct command *command);

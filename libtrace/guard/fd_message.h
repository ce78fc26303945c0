/* Messages that carry descriptors, on a SOCK_SEQPACKET socket to a child process. */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#define FD_MESSAGE_FDS 2
/* Where the child has its end. */
#define CHILD_SOCKET 3

/* Each descriptor is -1 if there is none. Those that there are come first. */
struct fd_message {
	struct iovec parts[2];
	int fds[FD_MESSAGE_FDS];
};

/*
 * Returns as fork() does, but with a negative errno. The child has no descriptor but CHILD_SOCKET,
 * and the parent gets the other end.
 */
pid_t fd_message__fork(int *ret_socket);

/* Both return the size or a negative errno. The descriptors that arrive are the caller's. */
ssize_t fd_message__send(int socket, struct fd_message *message);
ssize_t fd_message__receive(int socket, struct fd_message *message);

#include "libtrace/guard/fd_message.h"

#include <string.h>
#include <sys/socket.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/owned.h"

union descriptors {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(FD_MESSAGE_FDS * sizeof(int))];
};

pid_t fd_message__fork(int *ret_socket)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;

	pid_t child = fork();

	if (child == 0) {
		dup2(ends[1], CHILD_SOCKET);
		for (int fd = 0; fd < CHILD_SOCKET; fd++)
			close(fd);
		closefrom(CHILD_SOCKET + 1);
		return 0;
	}
	owned__close(&ends[1]);
	if (child < 0) {
		owned__close(&ends[0]);
		return -errno;
	}
	*ret_socket = ends[0];
	return child;
}

ssize_t fd_message__send(int socket, struct fd_message *message)
{
	struct msghdr header = { .msg_iov = message->parts,
				 .msg_iovlen = ARRAY_SIZE(message->parts) };
	union descriptors control = {};
	size_t count = 0;

	while (count < FD_MESSAGE_FDS && message->fds[count] >= 0)
		count++;
	if (count) {
		control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
		control.header.cmsg_level = SOL_SOCKET;
		control.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&control.header), message->fds, count * sizeof(int));
		header.msg_control = &control;
		header.msg_controllen = CMSG_SPACE(count * sizeof(int));
	}

	ssize_t size = TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL));

	return size < 0 ? -errno : size;
}

ssize_t fd_message__receive(int socket, struct fd_message *message)
{
	union descriptors control = {};
	struct msghdr header = { .msg_iov = message->parts,
				 .msg_iovlen = ARRAY_SIZE(message->parts),
				 .msg_control = &control,
				 .msg_controllen = sizeof(control) };
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));

	for (size_t i = 0; i < FD_MESSAGE_FDS; i++)
		message->fds[i] = -1;
	if (size < 0)
		return -errno;
	if (header.msg_controllen)
		memcpy(message->fds, CMSG_DATA(&control.header),
		       control.header.cmsg_len - CMSG_LEN(0));
	return size;
}

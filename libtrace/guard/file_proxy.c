#include "libtrace/guard/file_proxy.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static struct child proxy;
static pid_t owner;
static bool has_died;

void file_proxy__start(void)
{
	if (!owner)
		atexit(file_proxy__stop);
	owner = getpid();
	child__start(&proxy);
}

void file_proxy__stop(void)
{
	/* libdw may call exit() in another child. */
	if (getpid() == owner)
		child__stop(&proxy);
}

uint32_t file_proxy__tgid(void)
{
	return proxy.tgid;
}

bool file_proxy__take_death(void)
{
	bool had_died = has_died;

	has_died = false;
	return had_died;
}

int file_proxy__call(struct child_call *call)
{
	call->ret_fd = -1;
	if (!proxy.tgid)
		return call->job(call);

	int result = child__call(&proxy, call);

	if (!proxy.tgid) {
		has_died = true;
		child__start(&proxy);
	}
	return result;
}

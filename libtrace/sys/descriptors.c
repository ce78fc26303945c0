#include "libtrace/sys/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* Opening a file takes a root, a path and the file, for a program and then for its debug file. */
#define SPARE 8
/* Some readers of /proc do without in silence. */
#define BARE_MINIMUM 2

static bool ran_out, has_told;

static bool are_free(int wanted)
{
	int fds[SPARE], count = 0;

	while (count < wanted && (fds[count] = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0)) >= 0)
		count++;

	bool enough = count == wanted || errno != EMFILE;

	while (count)
		close(fds[--count]);
	return enough;
}

bool descriptors__are_spare(void)
{
	return are_free(SPARE);
}

int descriptors__note(int err)
{
	ran_out |= err == -EMFILE || err == -ENFILE;
	return err;
}

bool descriptors__take_shortage(void)
{
	if (has_told)
		return false;
	has_told = ran_out || !are_free(BARE_MINIMUM);
	return has_told;
}

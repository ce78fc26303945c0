#include "libtrace/sys/kernel_log.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"
#include "libtrace/base/parse.h"

#define RECORD_SIZE 8192
/* A kernel that logs without pause must not hold the report up. */
#define MAX_RECORDS 1000000

bool kernel_log__parse(const char *record, struct kernel_error *ret_error)
{
	const char *text = strchr(record, ';');
	char level[24], time[24];
	uint64_t priority, time_us;

	/* The facility is in the higher bits, and the kernel's is 0. */
	if (!text || sscanf(record, "%20[0-9],%*[0-9],%20[0-9]", level, time) != 2 ||
	    parse__u64(level, &priority) || parse__u64(time, &time_us) || priority > LOG_ERR)
		return false;
	ret_error->time_ns = time_us * NSEC_PER_USEC;
	snprintf(ret_error->text, sizeof(ret_error->text), "%.*s",
		 (int)MIN(strcspn(text + 1, "\n"), RECORD_SIZE), text + 1);
	return true;
}

int kernel_log__open(void)
{
	int fd = open("/dev/kmsg", O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

void kernel_log__read(int fd, struct kernel_errors *errors)
{
	for (int i = 0; i < MAX_RECORDS; i++) {
		char record[RECORD_SIZE];
		struct kernel_error error;
		ssize_t size = read(fd, record, sizeof(record) - 1);

		if (size < 0 && errno == EPIPE) /* some were overwritten */
			continue;
		if (size <= 0)
			return;
		record[size] = '\0';
		if (kernel_log__parse(record, &error))
			VEC_PUSH(errors, error);
	}
}

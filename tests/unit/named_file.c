#include "tests/unit/named_file.h"

#include <sys/stat.h>

#include "libtrace/base/clock.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

int named_file__prepare(void **state)
{
	if (scratch__enter(state))
		return -1;
	scratch__shell("gcc -O2 -g -fPIE -c $ROOT/tests/workloads/named.c");
	return setenv("DEBUGINFOD_CACHE_PATH", scratch__path("cache"), 1);
}

struct mapped_file named_file__mapping(const char *name)
{
	struct stat status;

	assert_int_equal(stat(name, &status), 0);
	return (struct mapped_file){ .device = status.st_dev,
				     .inode = status.st_ino,
				     .size = status.st_size,
				     .mtime_ns = clock__to_ns(status.st_mtim),
				     .path = scratch__path(name) };
}

struct module *named_file__open(struct modules *modules, const char *name)
{
	struct mapped_file mapping = named_file__mapping(name);

	return modules__open(modules, &mapping);
}

uint64_t named_file__offset(const char *name, const char *function)
{
	const char *found = scratch__shell(
		"objdump -F --disassemble=%s %s | sed -n 's/^[0-9a-f]* <%s> (File Offset: //p'",
		function, name, function);

	assert_true(found[0]);
	return strtoull(found, NULL, 16);
}

const char *named_file__name_at(struct module *module, uint64_t offset)
{
	struct frame frames[MODULE_MAX_FRAMES];

	assert_int_equal(module__resolve(module, offset, frames, MODULE_MAX_FRAMES), 1);
	return frames[0].name;
}

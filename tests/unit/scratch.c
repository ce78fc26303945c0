#include "tests/unit/scratch.h"

#include <limits.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/pool.h"
#include "tests/unit/unit.h"

static char root[PATH_MAX], directory[PATH_MAX];
static struct pool strings;

int scratch__enter(void **state)
{
	snprintf(directory, sizeof(directory), "/tmp/tracewell-test-XXXXXX");
	if (!getcwd(root, sizeof(root)) || !mkdtemp(directory))
		return -1;
	return setenv("ROOT", root, 1) || chdir(directory);
}

int scratch__leave(void **state)
{
	int err = chdir(root);

	scratch__shell("rm -rf %s", directory);
	pool__done(&strings);
	return err;
}

const char *scratch__path(const char *name)
{
	OWNED_MEM char *path = mem__printf("%s/%s", directory, name);

	return pool__string(&strings, path);
}

const char *scratch__shell(const char *format, ...)
{
	char command[4096] = "set -e; ";
	OWNED_MEM char *output = NULL;
	size_t capacity = 0, used = strlen(command);
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(command + used, sizeof(command) - used, format, arguments);
	va_end(arguments);

	FILE *pipe = popen(command, "re"); // NOLINT(cert-env33-c): the tests' own commands
	assert_non_null(pipe);
	ssize_t size = getdelim(&output, &capacity, '\0', pipe);
	if (pclose(pipe))
		fail_msg("failed: %s", command);
	return pool__string(&strings, size > 0 ? output : "");
}

void scratch__write(const char *path, const char *mode, const char *text)
{
	OWNED_FILE FILE *file = fopen(path, mode);

	assert_non_null(file);
	assert_true(fputs(text, file) >= 0);
}

#include "libtrace/base/mem.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libtrace/base/log.h"

static void *checked(void *memory)
{
	if (!memory) {
		log_error(-ENOMEM, "out of memory; narrow the target or shorten the run");
		_exit(1);
	}
	return memory;
}

void *mem__alloc(size_t count, size_t size)
{
	return checked(calloc(MAX(count, 1), MAX(size, 1)));
}

void *mem__resize(void *memory, size_t count, size_t size)
{
	return checked(reallocarray(memory, MAX(count, 1), MAX(size, 1)));
}

void *mem__copy(const void *memory, size_t size)
{
	void *copy = mem__alloc(1, size);

	return size ? memcpy(copy, memory, size) : copy;
}

char *mem__strdup(const char *text)
{
	return checked(strdup(text));
}

char *mem__printf(const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	return checked(length < 0 ? NULL : text);
}

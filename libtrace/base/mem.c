#include "libtrace/base/mem.h"

#include <errno.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libtrace/base/log.h"

static bool (*guard)(size_t bytes);

void mem__guard(bool (*may_allocate)(size_t bytes))
{
	guard = may_allocate;
}

static bool is_allowed(void *old, size_t count, size_t size)
{
	size_t held = guard && old ? malloc_usable_size(old) : 0, bytes;

	return !guard || __builtin_mul_overflow(count, size, &bytes) || bytes <= held ||
	       guard(bytes - held);
}

static void *checked(void *memory)
{
	if (!memory) {
		log_error(-ENOMEM, "out of memory; narrow the target, or run where there is more");
		_exit(1);
	}
	return memory;
}

void mem__expect(size_t bytes)
{
	if (!is_allowed(NULL, 1, bytes))
		checked(NULL);
}

void *mem__alloc(size_t count, size_t size)
{
	return checked(is_allowed(NULL, count, size) ? calloc(MAX(count, 1), MAX(size, 1)) : NULL);
}

void *mem__resize(void *memory, size_t count, size_t size)
{
	if (!is_allowed(memory, count, size))
		return checked(NULL);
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

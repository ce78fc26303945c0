#include "libtrace/base/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libtrace/base/text.h"

#define LINE_MAX_BYTES 2048

bool log_verbose;
static bool progress_shown;
static FILE *held;
static char *held_text;
static size_t held_size;

bool log_is_terminal(void)
{
	return isatty(STDERR_FILENO);
}

void log_progress_clear(void)
{
	if (progress_shown)
		fputs("\r\033[K", stderr);
	progress_shown = false;
}

static void write_line(const char *cause, const char *end, const char *format, va_list arguments)
{
	char line[LINE_MAX_BYTES];
	int saved = errno;

	vsnprintf(line, sizeof(line), format, arguments);
	text__make_printable(line);
	log_progress_clear();
	fprintf(held ?: stderr, "%s: %s%s%s%s", program_invocation_short_name, line,
		cause ? ": " : "", cause ? cause : "", end);
	errno = saved;
}

#define WRITE_LINE(cause, end, format)                                                             \
	do {                                                                                       \
		va_list arguments;                                                                 \
		va_start(arguments, format);                                                       \
		write_line(cause, end, format, arguments);                                         \
		va_end(arguments);                                                                 \
	} while (0)

int log_error(int err, const char *format, ...)
{
	WRITE_LINE(NULL, "\n", format);
	return err;
}

int log_errno(int err, const char *format, ...)
{
	WRITE_LINE(strerror(abs(err)), "\n", format);
	return err;
}

void log_warn(const char *format, ...)
{
	WRITE_LINE(NULL, "\n", format);
}

void log_note(const char *format, ...)
{
	if (log_is_terminal())
		WRITE_LINE(NULL, "\n", format);
}

void log_debug(const char *format, ...)
{
	if (log_verbose)
		WRITE_LINE(NULL, "\n", format);
}

void log_progress(const char *format, ...)
{
	/* A background job must not scribble over the prompt. */
	if (held || tcgetpgrp(STDERR_FILENO) != getpgrp())
		return;
	WRITE_LINE(NULL, "", format);
	progress_shown = true;
}

void log_hold(void)
{
	log_progress_clear();
	if (log_is_terminal())
		held = open_memstream(&held_text, &held_size);
	atexit(log_release);
}

void log_release(void)
{
	if (!held)
		return;
	fclose(held);
	held = NULL;
	fputs(held_text ?: "", stderr);
	free(held_text);
}

#include "libtrace/base/log.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libtrace/base/text.h"
#include "libtrace/base/vec.h"

#define LINE_MAX_BYTES 2048
#define MAX_POSTPONED_BYTES (64 << 10)

bool log_verbose;
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static bool progress_shown, is_holding, is_postponing;
static VEC(char) waiting;

bool log_is_terminal(void)
{
	return isatty(STDERR_FILENO);
}

static bool would_block(void)
{
	return is_postponing &&
	       poll(&(struct pollfd){ .fd = STDERR_FILENO, .events = POLLOUT }, 1, 0) == 0;
}

static void write_waiting(void)
{
	if (!waiting.count || is_holding || (waiting.count < MAX_POSTPONED_BYTES && would_block()))
		return;
	fwrite(waiting.items, 1, waiting.count, stderr);
	VEC_DONE(&waiting);
}

static void write_text(const char *text)
{
	size_t size = strlen(text);

	write_waiting();
	if (!waiting.count && !is_holding && !would_block()) {
		fputs(text, stderr);
		return;
	}
	VEC_RESERVE(&waiting, size);
	memcpy(waiting.items + waiting.count, text, size);
	waiting.count += size;
}

void log_progress_clear(void)
{
	pthread_mutex_lock(&lock);
	if (progress_shown)
		write_text("\r\033[K");
	progress_shown = false;
	write_waiting();
	pthread_mutex_unlock(&lock);
}

static void write_line(const char *cause, const char *end, const char *format, va_list arguments)
{
	char message[LINE_MAX_BYTES], line[LINE_MAX_BYTES + 256];
	int saved = errno;

	vsnprintf(message, sizeof(message), format, arguments);
	text__make_printable(message);
	snprintf(line, sizeof(line), "%.100s: %s%s%.100s%s", program_invocation_short_name, message,
		 cause ? ": " : "", cause ? cause : "", end);
	pthread_mutex_lock(&lock);
	log_progress_clear();
	write_text(line);
	pthread_mutex_unlock(&lock);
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
	pthread_mutex_lock(&lock);
	/* A background job must not scribble over the prompt. */
	if (!is_holding && tcgetpgrp(STDERR_FILENO) == getpgrp() && !would_block()) {
		WRITE_LINE(NULL, "", format);
		progress_shown = true;
	}
	pthread_mutex_unlock(&lock);
}

static void set_mode(bool *mode, bool on)
{
	pthread_mutex_lock(&lock);
	log_progress_clear();
	*mode = on;
	write_waiting();
	pthread_mutex_unlock(&lock);
}

void log_hold(void)
{
	set_mode(&is_holding, log_is_terminal());
	atexit(log_release);
}

void log_release(void)
{
	set_mode(&is_holding, false);
}

void log_postpone(bool on)
{
	set_mode(&is_postponing, on);
}

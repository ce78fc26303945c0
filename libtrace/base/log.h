/* Diagnostics: one line each on stderr, after the tool's name, with control bytes replaced. */
#pragma once

#include <stdbool.h>

#include "libtrace/base/macros.h"

/* Set by -v. */
extern bool log_verbose;

/* Both return err, a negative errno. Say the cause, then the remedy. */
int log_error(int err, const char *format, ...) PRINTF_LIKE(2);
/* Appends ": " and err's description. */
int log_errno(int err, const char *format, ...) PRINTF_LIKE(2);

/* Something that changes how the result must be read, such as loss. Always shown. */
void log_warn(const char *format, ...) PRINTF_LIKE(1);
/* Shown on a terminal only, since cron mails whatever reaches stderr. */
void log_note(const char *format, ...) PRINTF_LIKE(1);
/* Shown with -v only. */
void log_debug(const char *format, ...) PRINTF_LIKE(1);

/* On a terminal, a line that the next diagnostic or log_progress_clear() erases. */
void log_progress(const char *format, ...) PRINTF_LIKE(1);
void log_progress_clear(void);

/* While a view has the whole screen, diagnostics wait and there is no progress line. */
void log_hold(void);
void log_release(void);

/* While this is on, lines wait their turn rather than block on a reader of stderr that stalls. */
void log_postpone(bool on);

bool log_is_terminal(void);

/* A temporary directory for a test's files, and a shell to make them with. */
#pragma once

#include "libtrace/base/macros.h"

/* cmocka fixtures. In between, the directory is the current one and $ROOT is the checkout. */
int scratch__enter(void **state);
int scratch__leave(void **state);

/* An absolute path in the directory. It lasts until scratch__leave(). */
const char *scratch__path(const char *name);
/* Runs `sh -ec`, fails the test if that fails, and returns its output as scratch__path() would. */
const char *scratch__shell(const char *format, ...) PRINTF_LIKE(1);
/* The mode is fopen()'s. */
void scratch__write(const char *path, const char *mode, const char *text);

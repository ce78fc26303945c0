/* The names of this architecture's 64-bit system calls, and of their errors. */
#pragma once

#include <stdint.h>

#define SYSCALL_NUMBERS 512
#define ERRNO_NAME_SIZE 12

/* NULL if it has none. */
const char *syscall__name(uint64_t number);
/* -1 if there is no such call. */
int syscall__number(const char *name);

/* Such as "ENOENT", or else the number, in `text`. */
const char *errno__name(unsigned int number, char text[static ERRNO_NAME_SIZE]);
/* From a name, or a number of either sign. 0 if it is neither. */
int errno__number(const char *name);

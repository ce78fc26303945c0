/* Scope-based clean-up. Destructors accept NULL and leave errno alone. */
#pragma once

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Lets `OWNED(type) *x` be declared: destroy(x) runs when x leaves its scope. */
#define DEFINE_OWNED(type, destroy)                                                                \
	static inline __attribute__((unused)) void type##__release(struct type **object)           \
	{                                                                                          \
		int saved = errno;                                                                 \
		if (*object)                                                                       \
			destroy(*object);                                                          \
		errno = saved;                                                                     \
	}

#define OWNED(type) __attribute__((cleanup(type##__release), unused)) struct type
#define OWNED_FD __attribute__((cleanup(owned__close)))
#define OWNED_MEM __attribute__((cleanup(owned__free)))
#define OWNED_FILE __attribute__((cleanup(owned__fclose)))

/* Moves a pointer or a descriptor out of its owning variable. */
#define TAKE_PTR(pointer)                                                                          \
	({                                                                                         \
		__typeof__(pointer) taken_ = (pointer);                                            \
		(pointer) = NULL;                                                                  \
		taken_;                                                                            \
	})
#define TAKE_FD(fd)                                                                                \
	({                                                                                         \
		int taken_ = (fd);                                                                 \
		(fd) = -1;                                                                         \
		taken_;                                                                            \
	})

static inline void owned__close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

static inline void owned__free(void *pointer)
{
	free(*(void **)pointer);
}

static inline void owned__fclose(FILE **file)
{
	int saved = errno;

	if (*file)
		fclose(*file);
	errno = saved;
}

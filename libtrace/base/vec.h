/* A typed, growing array. All zeroes is an empty one. Growing moves the items. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define VEC(type)                                                                                  \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count, capacity;                                                            \
	}

/* Frees a local VEC's items when it leaves its scope. */
#define OWNED_VEC __attribute__((cleanup(vec__release)))

/* Makes room for `extra` more items. */
#define VEC_RESERVE(vec, extra)                                                                    \
	((vec)->items = vec__grow((vec)->items, &(vec)->capacity, (vec)->count + (extra),          \
				  sizeof(__typeof__(*(vec)->items))))

#define VEC_PUSH(vec, ...)                                                                         \
	do {                                                                                       \
		__typeof__(*(vec)->items) pushed_ = (__VA_ARGS__);                                 \
		VEC_RESERVE(vec, 1);                                                               \
		(vec)->items[(vec)->count++] = pushed_;                                            \
	} while (0)

/* Declares `item`, a pointer to each item in turn. */
#define VEC_FOR_EACH(vec, item)                                                                    \
	for (__typeof__((vec)->items + 0) item = (vec)->items;                                     \
	     (item) && (item) < (vec)->items + (vec)->count; (item)++)

#define VEC_SORT(vec, compare)                                                                     \
	do {                                                                                       \
		if ((vec)->count > 1)                                                              \
			qsort((vec)->items, (vec)->count, sizeof(__typeof__(*(vec)->items)),       \
			      compare);                                                            \
	} while (0)

#define VEC_DONE(vec) (free((vec)->items), (vec)->items = NULL, (vec)->count = (vec)->capacity = 0)

void *vec__grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
	__attribute__((returns_nonnull));

static inline void vec__release(void *vec)
{
	free(*(void **)vec);
}

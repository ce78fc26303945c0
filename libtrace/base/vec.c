#include "libtrace/base/vec.h"

#include "libtrace/base/mem.h"

void *vec__grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
	if (items && wanted <= *capacity)
		return items;
	*capacity = MAX(wanted, *capacity + *capacity / 2 + 8);
	return mem__resize(items, *capacity, item_size);
}

#include "libtrace/kern/vmap_lock.h"

#include "libtrace/kern/features.h"
#include "libtrace/kern/symbol_query.h"

/* The mend left no trace in BTF. The lock's later split into nodes did. */
uint64_t vmap_lock__locate(void)
{
	if (!features__has_function("__check_object_size") ||
	    features__has_field("vmap_node", "busy"))
		return 0;

	OWNED(symbol_query) *query = symbol_query__new();

	return query ? symbol_query__locate(query, "vmap_area_lock") : 0;
}

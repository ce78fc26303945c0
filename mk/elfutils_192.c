/*
 * The archives of elfutils 0.192, which Debian 13 has, call six functions that they do not contain.
 * Each is its namesake of <search.h>, on a structure that begins with the tree's root.
 */
#include <elfutils/version.h>
#include <search.h>
#include <stddef.h>

#if _ELFUTILS_VERSION == 192
#define FORWARD(function)                                                                          \
	__attribute__((weak)) void *eu_##function(const void *key, void **root,                    \
						  int (*compare)(const void *, const void *))      \
	{                                                                                          \
		return function(key, root, compare);                                               \
	}

FORWARD(tsearch)
FORWARD(tfind)
FORWARD(tdelete)

__attribute__((weak)) void eu_search_tree_init(void **root)
{
	*root = NULL;
}

__attribute__((weak)) void eu_tdestroy(void **root, void (*free_node)(void *))
{
	tdestroy(*root, free_node);
	*root = NULL;
}

void eu_search_tree_fini(void **root, void (*free_node)(void *))
	__attribute__((weak, alias("eu_tdestroy")));
#endif

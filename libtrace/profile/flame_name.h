/* Which part of a long name to keep in sight. */
#pragma once

#include <stdio.h>

#include "libtrace/profile/flame_graph.h"

/* In bytes. */
struct name_span {
	size_t start, end;
};

/* The "get" of "std::map<int, int>::get(int) const" or "java.util.Map.get"; else the whole name. */
struct name_span flame_name__method(const struct flame_label *label);
/* Writes it as markup in at most `columns`, 3 or more. viewer/flame_names.js does the same. */
void flame_name__write_fitted(FILE *out, const struct flame_label *label, size_t columns);

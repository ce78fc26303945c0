#include "libtrace/hist/snapshot.h"

#include <errno.h>
#include <string.h>

#include "libtrace/base/macros.h"

static int compare_measures(const struct snapshot *a, const struct snapshot *b)
{
	return strcmp(a->tool, b->tool) ?: strcmp(a->variant ?: "", b->variant ?: "");
}

static int compare_runs(const struct snapshot *a, const struct snapshot *b)
{
	return labels__compare(&a->watched, &b->watched) ?: labels__compare(&a->fixed, &b->fixed);
}

bool snapshot__same_report(const struct snapshot *a, const struct snapshot *b)
{
	return a->start_ns == b->start_ns && a->end_ns == b->end_ns &&
	       strcmp(a->host, b->host) == 0 && compare_measures(a, b) == 0 &&
	       compare_runs(a, b) == 0;
}

int snapshot__merge(struct snapshot *into, const struct snapshot *from)
{
	int64_t lost;

	if (__builtin_add_overflow(into->lost, from->lost, &lost) ||
	    hist__merge(&into->hist, &from->hist))
		return -EOVERFLOW;
	into->lost = (uint64_t)lost;
	into->start_ns = MIN(into->start_ns, from->start_ns);
	into->end_ns = MAX(into->end_ns, from->end_ns);
	return 0;
}

int snapshot__compare(const void *a, const void *b)
{
	const struct snapshot *left = a, *right = b;
	int order = compare_measures(left, right) ?: COMPARE(left->start_ns, right->start_ns);

	if (!order)
		order = strcmp(left->host, right->host) ?: COMPARE(left->end_ns, right->end_ns);
	return order ?: compare_runs(left, right) ?: labels__compare(&left->group, &right->group);
}

void snapshot_list__done(struct snapshot_list *list)
{
	VEC_FOR_EACH(&list->all, snapshot) {
		hist__done(&snapshot->hist);
		blame__done(&snapshot->blame);
	}
	VEC_DONE(&list->all);
}

#include "libtrace/hist/snapshot.h"

#include <errno.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"

const struct label *group__find(const struct group *group, const char *name)
{
	for (unsigned int i = 0; i < group->count; i++) {
		if (strcmp(group->labels[i].name, name) == 0)
			return &group->labels[i];
	}
	return NULL;
}

static int compare_labels(const struct label *a, const struct label *b)
{
	int order = strcmp(a->name, b->name) ?: COMPARE(a->is_number, b->is_number);

	if (!order && a->is_number)
		order = COMPARE(strlen(a->value), strlen(b->value));
	return order ?: strcmp(a->value, b->value);
}

int group__compare(const struct group *a, const struct group *b)
{
	for (unsigned int i = 0; i < MIN(a->count, b->count); i++) {
		int order = compare_labels(&a->labels[i], &b->labels[i]);

		if (order)
			return order;
	}
	return COMPARE(a->count, b->count);
}

char *group__describe(const struct group *group)
{
	char *text = mem__strdup("");

	for (unsigned int i = 0; i < group->count; i++) {
		OWNED_MEM char *before = text;

		text = mem__printf("%s%s%s = %s", before, i ? ", " : "", group->labels[i].name,
				   group->labels[i].value);
	}
	text__make_printable(text);
	return text;
}

static int compare_measures(const struct snapshot *a, const struct snapshot *b)
{
	return strcmp(a->tool, b->tool) ?: strcmp(a->variant ?: "", b->variant ?: "");
}

bool snapshot__same_measure(const struct snapshot *a, const struct snapshot *b)
{
	return compare_measures(a, b) == 0;
}

bool snapshot__same_report(const struct snapshot *a, const struct snapshot *b)
{
	return a->start_ns == b->start_ns && a->end_ns == b->end_ns &&
	       strcmp(a->host, b->host) == 0 && snapshot__same_measure(a, b) &&
	       group__compare(&a->watched, &b->watched) == 0;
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
	return order ?: group__compare(&left->watched, &right->watched) ?: group__compare(&left->group, &right->group);
}

void snapshot_list__done(struct snapshot_list *list)
{
	VEC_FOR_EACH(&list->all, snapshot)
		hist__done(&snapshot->hist);
	VEC_DONE(&list->all);
}

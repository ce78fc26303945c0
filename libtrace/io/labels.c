#include "libtrace/io/labels.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"
#include "libtrace/base/text.h"
#include "libtrace/io/json.h"

void labels__append(struct labels *labels, struct pool *pool, struct label label)
{
	OWNED_MEM struct label *items = mem__alloc(labels->count + 1, sizeof(*items));

	/* Field by field, because the pool compares the padding too. */
	for (size_t i = 0; i <= labels->count; i++) {
		const struct label *from = i < labels->count ? &labels->items[i] : &label;

		items[i].name = pool__string(pool, from->name);
		items[i].value = pool__string(pool, from->value);
		items[i].is_number = from->is_number;
	}
	labels->items = pool__intern(pool, items, ++labels->count * sizeof(*items));
}

void labels__add(struct labels *labels, struct pool *pool, const char *name, const char *value)
{
	labels__append(labels, pool, (struct label){ name, value, false });
}

void labels__add_number(struct labels *labels, struct pool *pool, const char *name, uint64_t value)
{
	char digits[24];

	snprintf(digits, sizeof(digits), "%" PRIu64, value);
	labels__append(labels, pool, (struct label){ name, digits, true });
}

void labels__extend(struct labels *labels, struct pool *pool, const struct labels *more)
{
	for (size_t i = 0; i < more->count; i++)
		labels__append(labels, pool, more->items[i]);
}

const struct label *labels__find(const struct labels *labels, const char *name)
{
	for (size_t i = 0; i < labels->count; i++) {
		if (strcmp(labels->items[i].name, name) == 0)
			return &labels->items[i];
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

int labels__compare(const struct labels *a, const struct labels *b)
{
	for (size_t i = 0; i < MIN(a->count, b->count); i++) {
		int order = compare_labels(&a->items[i], &b->items[i]);

		if (order)
			return order;
	}
	return COMPARE(a->count, b->count);
}

char *labels__describe(const struct labels *labels)
{
	char *text = mem__strdup("");

	for (size_t i = 0; i < labels->count; i++) {
		OWNED_MEM char *before = text;

		text = mem__printf("%s%s%s = %s", before, i ? ", " : "", labels->items[i].name,
				   labels->items[i].value);
	}
	text__make_printable(text);
	return text;
}

void labels__write_json(const struct labels *labels, struct json *json)
{
	LABELS_FOR_EACH(labels, label)
	{
		uint64_t number;

		if (label->is_number && parse__u64(label->value, &number) == 0)
			json__u64(json, label->name, number);
		else
			json__string(json, label->name, label->value);
	}
}

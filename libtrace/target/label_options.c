#include "libtrace/target/label_options.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/io/own_keys.h"
#include "libtrace/io/prom.h"

#define KEY_START "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
#define MAX_KEY_BYTES 64

static const char *check_key(const char *key, const struct labels *earlier)
{
	if (!strspn(key, KEY_START) || key[strspn(key, KEY_START "0123456789")] ||
	    text__starts_with(key, "__") || strlen(key) > MAX_KEY_BYTES)
		return "a KEY of up to 64 letters, digits and _, with no digit or __ at its start";
	if (own_keys__anywhere(key))
		return "a KEY that the tools do not use themselves, such as env or team";
	if (labels__find(earlier, key))
		return "a KEY that no other --label has";
	return earlier->count < MAX_FIXED_LABELS ? NULL : "at most 16 labels";
}

static int compare_keys(const void *a, const void *b)
{
	return strcmp(((const struct label *)a)->name, ((const struct label *)b)->name);
}

const char *label_options__add(const struct cli_option *row, const char *value)
{
	static struct label items[MAX_FIXED_LABELS];
	static struct pool strings;
	struct labels *fixed = &((struct label_options *)row->dest)->fixed;
	OWNED_MEM char *key = mem__strdup(value);
	char *text = strchr(key, '=');

	/* Prometheus takes an empty label for none. */
	if (!text || !text[1])
		return "KEY=VALUE, such as env=prod";
	*text++ = '\0';
	text__make_printable(text);
	if (strcmp(text, value + (text - key)) != 0 || strlen(text) > PROM_MAX_LABEL_BYTES)
		return "a VALUE of up to 255 bytes of printable UTF-8";

	const char *expected = check_key(key, fixed);

	if (expected)
		return expected;
	items[fixed->count++] = (struct label){ .name = pool__string(&strings, key),
						.value = pool__string(&strings, text) };
	qsort(items, fixed->count, sizeof(*items), compare_keys);
	fixed->items = items;
	return NULL;
}

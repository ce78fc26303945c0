#include "libtrace/use/units.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"

static const char *const unit_suffixes[] = {
	[UNIT_COUNT] = "",
	[UNIT_RATIO] = "_ratio",
	[UNIT_SECONDS] = "_seconds",
	[UNIT_BYTES] = "_bytes",
	[UNIT_PER_SECOND] = "_per_second",
	[UNIT_BYTES_PER_SECOND] = "_bytes_per_second",
};

struct quantity unit__format(double value, enum unit unit)
{
	static const char *const sizes[] = { " B", " KiB", " MiB", " GiB", " TiB" };
	bool is_bytes = unit == UNIT_BYTES || unit == UNIT_BYTES_PER_SECOND;
	bool is_rate = unit == UNIT_PER_SECOND || unit == UNIT_BYTES_PER_SECOND;
	struct quantity result = { "none" };
	size_t size = 0;

	if (isinf(value))
		return result;
	if (unit == UNIT_SECONDS)
		return quantity__duration(value * NSEC_PER_SEC);
	for (; is_bytes && value >= 1024 && size + 1 < ARRAY_SIZE(sizes); size++)
		value /= 1024;
	if (unit == UNIT_RATIO)
		snprintf(result.text, sizeof(result.text), "%.1f%%", value * 100);
	else
		snprintf(result.text, sizeof(result.text), "%.36s%s%s",
			 quantity__rounded(value).text, is_bytes ? sizes[size] : "",
			 is_rate ? "/s" : "");
	return result;
}

char *key__with_unit(const char *name, enum unit unit)
{
	return mem__printf("%s%s", name, unit_suffixes[unit]);
}

char *key__without_unit(const char *key, enum unit *ret_unit)
{
	char *name = mem__strdup(key);

	/* The last suffix ends in the one before it, and the first is empty. */
	for (*ret_unit = UNIT_BYTES_PER_SECOND; !text__ends_with(key, unit_suffixes[*ret_unit]);)
		(*ret_unit)--;
	name[strlen(key) - strlen(unit_suffixes[*ret_unit])] = '\0';
	return name;
}

char *key__in_words(const char *key)
{
	char *words = mem__strdup(key);

	for (char *underscore = words; (underscore = strchr(underscore, '_'));)
		*underscore = ' ';
	return words;
}

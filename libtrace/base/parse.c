#include "libtrace/base/parse.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"

#define DIGITS "0123456789"

int parse__u64(const char *text, uint64_t *ret_value)
{
	bool hex = text[0] == '0' && (text[1] == 'x' || text[1] == 'X');
	const char *digits = hex ? text + 2 : text;

	if (!*digits || digits[strspn(digits, hex ? DIGITS "abcdefABCDEF" : DIGITS)])
		return -EINVAL;

	errno = 0;
	uint64_t value = strtoull(digits, NULL, hex ? 16 : 10);

	if (errno)
		return -ERANGE;
	*ret_value = value;
	return 0;
}

int parse__i64(const char *text, int64_t *ret_value)
{
	bool negative = text[0] == '-';
	uint64_t size;
	int err = parse__u64(text + negative, &size);

	if (err)
		return err;
	if (size > (uint64_t)INT64_MAX + negative)
		return -ERANGE;
	*ret_value = (int64_t)(negative ? 0 - size : size);
	return 0;
}

static uint64_t unit_ns(const char *suffix)
{
	static const struct {
		const char *suffix;
		uint64_t ns;
	} units[] = {
		{ "", NSEC_PER_SEC },	      { "ms", NSEC_PER_MSEC },
		{ "s", NSEC_PER_SEC },	      { "m", 60 * NSEC_PER_SEC },
		{ "h", 3600 * NSEC_PER_SEC }, { "d", 86400 * NSEC_PER_SEC },
	};

	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		if (strcmp(suffix, units[i].suffix) == 0)
			return units[i].ns;
	}
	return 0;
}

int parse__duration_ns(const char *text, uint64_t *ret_ns)
{
	size_t whole = strspn(text, DIGITS);
	bool point = text[whole] == '.';
	size_t fraction = point ? strspn(text + whole + 1, DIGITS) : 0;
	uint64_t unit = unit_ns(text + whole + point + fraction);

	if (!unit || whole + fraction == 0)
		return -EINVAL;

	long double ns = strtold(text, NULL) * unit + 0.5L;

	if (ns > (long double)(INT64_MAX / 2))
		return -ERANGE;
	*ret_ns = (uint64_t)ns;
	return 0;
}

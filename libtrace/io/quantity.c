#include "libtrace/io/quantity.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "libtrace/base/macros.h"

#define PLAIN_MAX 1e21
#define PLAIN_MIN 1e-6

/* Groups the thousands, and drops the zeroes that end a fraction. */
static struct quantity with_decimals(double value, int decimals)
{
	struct quantity result = {};
	char digits[32], *to = result.text;
	size_t whole, length;

	if (value != 0 && !(value >= PLAIN_MIN && value < PLAIN_MAX)) {
		snprintf(result.text, sizeof(result.text), "%.3g", value);
		return result;
	}
	length = (size_t)snprintf(digits, sizeof(digits), "%.*f", decimals, value);
	whole = strcspn(digits, ".");
	while (length > whole && (digits[length - 1] == '0' || digits[length - 1] == '.'))
		length--;
	for (size_t i = 0; i < length; i++) {
		if (i && i < whole && (whole - i) % 3 == 0)
			*to++ = ',';
		*to++ = digits[i];
	}
	return result;
}

struct quantity quantity__rounded(double value)
{
	return with_decimals(value, value > 0 && value < 100 ? 2 - (int)floor(log10(value)) : 0);
}

struct quantity quantity__count(double count)
{
	return count < 1 ? quantity__rounded(count) : with_decimals(count, 2);
}

struct quantity quantity__duration(double ns)
{
	static const char *const units[] = { "ns", "µs", "ms", "s" };
	struct quantity result;
	size_t unit = 0;

	for (; ns >= 999.5 && unit + 1 < ARRAY_SIZE(units); unit++)
		ns /= 1000;
	snprintf(result.text, sizeof(result.text), "%.40s %s", quantity__rounded(ns).text,
		 units[unit]);
	return result;
}

struct quantity quantity__share(double part, double whole)
{
	double percent = whole > 0 ? 100 * part / whole : 0;
	struct quantity result = { "<0.01%" };

	if (percent == 0 || percent >= 0.005)
		snprintf(result.text, sizeof(result.text), "%.2f%%", percent);
	return result;
}

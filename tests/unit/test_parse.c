#include <errno.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"
#include "libtrace/base/parse.h"
#include "tests/unit/unit.h"

static uint64_t u64_of(const char *text)
{
	uint64_t value = 0;

	assert_int_equal(parse__u64(text, &value), 0);
	return value;
}

static uint64_t duration_of(const char *text)
{
	uint64_t ns = 0;

	assert_int_equal(parse__duration_ns(text, &ns), 0);
	return ns;
}

static void unsigned_numbers(void **state)
{
	static const char *const junk[] = {
		"", " 1", "1 ", "+1", "-1", "1x", "0x", "0x0x1", "1.0"
	};
	uint64_t value = 7;

	assert_int_equal(u64_of("010"), 10);
	assert_int_equal(u64_of("0xfF"), 255);
	assert_int_equal(u64_of("18446744073709551615"), UINT64_MAX);
	assert_int_equal(parse__u64("18446744073709551616", &value), -ERANGE);
	for (size_t i = 0; i < ARRAY_SIZE(junk); i++)
		assert_int_equal(parse__u64(junk[i], &value), -EINVAL);
	assert_int_equal(value, 7);
}

static void signed_numbers(void **state)
{
	int64_t value;

	assert_int_equal(parse__i64("-9223372036854775808", &value), 0);
	assert_int_equal(value, INT64_MIN);
	assert_int_equal(parse__i64("9223372036854775807", &value), 0);
	assert_int_equal(value, INT64_MAX);
	assert_int_equal(parse__i64("9223372036854775808", &value), -ERANGE);
	assert_int_equal(parse__i64("-9223372036854775809", &value), -ERANGE);
	assert_int_equal(parse__i64("--1", &value), -EINVAL);
	assert_int_equal(parse__i64("-", &value), -EINVAL);
}

static void durations(void **state)
{
	static const char *const junk[] = {
		"", ".", "s", "-1", "1e3", "inf", "1 s", "1.2.3", "5M"
	};
	uint64_t ns;

	assert_int_equal(duration_of("30"), 30 * NSEC_PER_SEC);
	assert_int_equal(duration_of("0.1"), 100 * NSEC_PER_MSEC);
	assert_int_equal(duration_of(".5s"), 500 * NSEC_PER_MSEC);
	assert_int_equal(duration_of("250ms"), 250 * NSEC_PER_MSEC);
	assert_int_equal(duration_of("1.5m"), 90 * NSEC_PER_SEC);
	assert_int_equal(duration_of("24h"), duration_of("1d"));
	assert_int_equal(parse__duration_ns("99999999999999999999", &ns), -ERANGE);
	for (size_t i = 0; i < ARRAY_SIZE(junk); i++)
		assert_int_equal(parse__duration_ns(junk[i], &ns), -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(unsigned_numbers),
		cmocka_unit_test(signed_numbers),
		cmocka_unit_test(durations),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

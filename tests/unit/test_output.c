#include "libtrace/base/clock.h"
#include "libtrace/io/output.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

static int write_line(struct output *output, const void *line)
{
	fputs(line, output__stream(output));
	return 0;
}

static void an_interval_that_ends_as_the_run_stops_keeps_its_report(void **state)
{
	const struct writer writer = { .format = FORMAT_TEXT, .write = write_line };
	OWNED(output) *output = NULL;

	assert_int_equal(output__open("{time}.txt", &writer, 0, &output), 0);
	output__begin_interval(output, NSEC_PER_SEC, NSEC_PER_SEC);
	outlet__postpone(output__outlet(output), true);
	assert_int_equal(output__write(output, "first\n"), 0);
	output__begin_interval(output, 2 * NSEC_PER_SEC, NSEC_PER_SEC);
	outlet__postpone(output__outlet(output), false);
	assert_int_equal(output__write(output, "last\n"), 0);
	assert_int_equal(output__commit(output), 0);
	assert_string_equal(scratch__shell("grep . *.txt | tr '\\n' ' '"),
			    "19700101T000001Z.txt:first 19700101T000002Z.txt:last ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(
			an_interval_that_ends_as_the_run_stops_keeps_its_report, scratch__enter,
			scratch__leave),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

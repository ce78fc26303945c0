#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "libtrace/base/owned.h"
#include "libtrace/io/appendix.h"
#include "tests/unit/scratch.h"
#include "tests/unit/unit.h"

#define LINES 300000
#define LINE_BYTES 11
#define OLD "old\n"

/* In pieces that end in mid-line, as a stream's do. */
static void add_lines(struct appendix *appendix)
{
	char line[32];

	for (int i = 0; i < LINES; i++) {
		snprintf(line, sizeof(line), "\n%010d", i);
		appendix__add(appendix, line + !i, LINE_BYTES - !i);
	}
	appendix__add(appendix, "\n", 1);
}

static off_t size_of(const char *path)
{
	struct stat status;

	assert_int_equal(stat(path, &status), 0);
	return status.st_size;
}

static void a_long_report_waits_on_the_disk_and_arrives_whole(void **state)
{
	OWNED_PLACE struct place place;
	struct appendix appendix = { .place = &place };
	char line[32];

	scratch__write("out", "w", OLD);
	assert_int_equal(place__find(&place, "out"), 0);
	for (int report = 0; report < 2; report++) {
		add_lines(&appendix);
		assert_true(appendix.rest.capacity < 2 << 20);
		assert_int_equal(size_of("out"), strlen(OLD) + (size_t)report * LINES * LINE_BYTES);
		assert_int_equal(appendix__commit(&appendix, "out"), 0);
	}

	OWNED_FILE FILE *file = fopen("out", "re");

	assert_string_equal(fgets(line, sizeof(line), file), OLD);
	for (int i = 0; i < 2 * LINES; i++)
		assert_int_equal(strtol(fgets(line, sizeof(line), file), NULL, 10), i % LINES);
	assert_null(fgets(line, sizeof(line), file));
}

/* The first limit stops the lines on their way to the spool, and the second on their way out. */
static void a_long_report_that_does_not_fit_leaves_the_old_file(void **state)
{
	const rlim_t limits[] = { 1 << 19, (rlim_t)LINES * LINE_BYTES };
	OWNED_PLACE struct place place;
	struct appendix appendix = { .place = &place };
	struct rlimit old;

	scratch__write("out", "w", OLD);
	assert_int_equal(place__find(&place, "out"), 0);
	signal(SIGXFSZ, SIG_IGN);
	getrlimit(RLIMIT_FSIZE, &old);
	for (size_t i = 0; i < 2; i++) {
		setrlimit(RLIMIT_FSIZE, &(struct rlimit){ limits[i], old.rlim_max });
		add_lines(&appendix);

		int err = appendix__commit(&appendix, "out");

		setrlimit(RLIMIT_FSIZE, &old);
		assert_int_equal(err, -EFBIG);
		assert_int_equal(size_of("out"), strlen(OLD));
	}
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, scratch__enter, scratch__leave)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_SCRATCH(a_long_report_waits_on_the_disk_and_arrives_whole),
		IN_SCRATCH(a_long_report_that_does_not_fit_leaves_the_old_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

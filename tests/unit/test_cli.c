#include <stdio.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/cli/cli.h"
#include "tests/unit/unit.h"

static struct settings {
	bool all;
	enum {
		UNIT_US,
		UNIT_MS,
		UNIT_NS
	} unit;
	enum {
		COLOR_RED,
		COLOR_GREEN
	} color;
	int64_t number, max;
	const char *name, *pattern;
	uint64_t duration_ns;
	char **command;
} got;

static const char *const colors[] = { "red", "green", NULL };

static const struct cli_option options[] = {
	CLI_POSITIONAL("pattern", cli__set_string, &got.pattern, "what", .required = true),
	CLI_POSITIONAL("duration", cli__set_duration, &got.duration_ns, "how long"),
	CLI_FLAG('a', "all", &got.all, "everything", .alias = "every"),
	CLI_CHOICE('m', "millis", &got.unit, UNIT_MS, "in ms"),
	CLI_CHOICE(0, "nanos", &got.unit, UNIT_NS, "in ns"),
	CLI_WORD(0, "color", "NAME", &got.color, colors, "which"),
	CLI_RANGE('n', "number", "N", &got.number, -1, 9, "how many"),
	CLI_RANGE('M', "max", "N", &got.max, 1, INT64_MAX, NULL),
	CLI_STRING('v', "name", "NAME", &got.name, "takes the letter of --verbose"),
	CLI_REFUSED("old", NULL, "use --all"),
	CLI_COMMAND(&got.command, "run it"),
	{},
};

static const struct cli cli = { .summary = "Tests.", .examples = "one\ntwo\n", .options = options };

static char printed[4096];

/* Splits the line at spaces. Whatever goes to stdout or stderr ends up in `printed`. */
static enum cli_outcome parse(const char *line)
{
	static char words[256], *argv[32];
	FILE *real_out = stdout, *real_err = stderr;
	int argc = 0;

	snprintf(words, sizeof(words), "tool %s", line);
	for (char *rest = words; (argv[argc] = strtok_r(rest, " ", &rest));)
		argc++;
	got = (struct settings){};
	printed[0] = '\0';
	stdout = stderr = fmemopen(printed, sizeof(printed), "w");

	enum cli_outcome outcome = cli__parse(&cli, argc, argv);

	fclose(stdout);
	stdout = real_out;
	stderr = real_err;
	return outcome;
}

static void expect_error(const char *line, const char *part)
{
	assert_int_equal(parse(line), CLI_FAILED);
	if (!strstr(printed, part) || strcspn(printed, "\n") + 1 != strlen(printed))
		fail_msg("'%s' gave: %s", line, printed);
}

static void options_mix_with_positionals(void **state)
{
	assert_int_equal(parse("-amn3 read --color=green 0.5 -v x"), CLI_RUN);
	assert_true(got.all);
	assert_int_equal(got.unit, UNIT_MS);
	assert_int_equal(got.number, 3);
	assert_int_equal(got.color, COLOR_GREEN);
	assert_string_equal(got.pattern, "read");
	assert_string_equal(got.name, "x");
	assert_int_equal(got.duration_ns, 500 * NSEC_PER_MSEC);
	assert_string_equal(printed, "");
}

static void aliases_prefixes_and_edge_values(void **state)
{
	assert_int_equal(parse("x --every --num -1 -M 18446744073709551615 -m -m"), CLI_RUN);
	assert_true(got.all);
	assert_int_equal(got.number, -1);
	assert_int_equal(got.max, INT64_MAX);
}

static void the_command_keeps_its_own_options(void **state)
{
	assert_int_equal(parse("x -- ls -a --"), CLI_RUN);
	assert_false(got.all);
	assert_string_equal(got.command[0], "ls");
	assert_string_equal(got.command[2], "--");
	assert_null(got.command[3]);
	assert_int_equal(parse("x -v --"), CLI_RUN);
	assert_string_equal(got.name, "--");
	assert_null(got.command);
}

static void each_mistake_gives_one_line(void **state)
{
	expect_error("", "pattern is missing");
	expect_error("x 1 2", "unexpected argument '2'");
	expect_error("x 1x", "bad value '1x' for duration");
	expect_error("x 0", "1ms or more");
	expect_error("x -n 10", "from -1 to 9");
	expect_error("x -n", "-n needs a value");
	expect_error("x --name=", "not empty");
	expect_error("x --color blue", "one of red, green");
	expect_error("x -az", "unknown option '-z'");
	expect_error("x --n", "ambiguous option '--n'");
	expect_error("x --all=1", "takes no value");
	expect_error("x -m --nanos", "-m and --nanos exclude each other");
	expect_error("x --old", "--old is not supported; use --all");
	expect_error("x --", "followed by a command");
	expect_error("x -n \033[2J", "'?[2J'");
}

static void help_shows_the_visible_rows(void **state)
{
	assert_int_equal(parse("-h"), CLI_DONE);
	assert_non_null(strstr(printed, " [OPTIONS] pattern [duration] [-- COMMAND...]\n"));
	assert_non_null(strstr(printed, "\n  -n, --number N               how many\n"));
	assert_non_null(strstr(printed, "Examples:\n  one\n  two\n"));
	assert_null(strstr(printed, "--max"));
	assert_null(strstr(printed, "--old"));
	assert_null(strstr(printed, "-v, --verbose"));
	assert_int_equal(parse("-V"), CLI_DONE);
	assert_non_null(strstr(printed, TRACEWELL_VERSION));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(options_mix_with_positionals),
		cmocka_unit_test(aliases_prefixes_and_edge_values),
		cmocka_unit_test(the_command_keeps_its_own_options),
		cmocka_unit_test(each_mistake_gives_one_line),
		cmocka_unit_test(help_shows_the_visible_rows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

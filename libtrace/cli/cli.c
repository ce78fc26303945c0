#include "libtrace/cli/cli.h"

#include <ctype.h>
#include <fcntl.h>
#include <getopt.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>

#include "libtrace/base/log.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"
#include "libtrace/cli/completion.h"
#include "libtrace/cli/given.h"
#include "libtrace/cli/help.h"

/* getopt_long() returns this plus the row's index for a long option, and 1 for a positional. */
#define LONG_OPTION_BASE 256
#define POSITIONAL 1

static bool wants_help, wants_version;
static enum shell completion_shell;

const struct cli_option cli_common_options[] = {
	CLI_FLAG('v', "verbose", &log_verbose, "diagnostics on stderr"),
	CLI_FLAG('V', "version", &wants_version, "print the version"),
	CLI_FLAG('h', "help", &wants_help, "print this help", .alias = "usage"),
	CLI_WORD(0, "emit-completion", "SHELL", &completion_shell, shell_names, NULL),
	{},
};

struct parser {
	struct cli_option rows[CLI_MAX_ROWS + 1];
	bool given[CLI_MAX_ROWS];
	size_t count;
	char letters[2 * CLI_MAX_ROWS + 3];
	struct option names[2 * CLI_MAX_ROWS + 1];
};

int cli__usage_error(const char *format, ...)
{
	char line[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	return log_error(CLI_BAD_USAGE, "%s", line);
}

static const struct cli_option *row_of_letter(const struct cli_option *rows, int letter)
{
	for (const struct cli_option *row = rows; letter && row->role; row++) {
		if (row->letter == letter)
			return row;
	}
	return NULL;
}

size_t cli__gather_rows(const struct cli *cli, struct cli_option all[static CLI_MAX_ROWS + 1])
{
	const struct cli_option *tables[] = { cli->options, cli_common_options };
	size_t count = 0;

	memset(all, 0, (CLI_MAX_ROWS + 1) * sizeof(*all));
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		for (const struct cli_option *row = tables[i]; row->role; row++) {
			if (count == CLI_MAX_ROWS || row_of_letter(all, row->letter))
				continue;
			all[count] = *row;
			if (row->complete)
				row->complete(&all[count]);
			count++;
		}
	}
	return count;
}

static void build_getopt_tables(struct parser *parser)
{
	/* Keep the arguments in order, and tell a missing value from an unknown option. */
	char *letter = stpcpy(parser->letters, "-:");
	struct option *name = parser->names;

	for (size_t i = 0; i < parser->count; i++) {
		const struct cli_option *row = &parser->rows[i];
		int code = LONG_OPTION_BASE + (int)i;

		if (row->role != CLI_ROLE_OPTION)
			continue;
		if (row->letter)
			*letter++ = row->letter;
		if (row->letter && row->value)
			*letter++ = ':';
		if (row->name)
			*name++ = (struct option){ row->name, row->value != NULL, NULL, code };
		if (row->alias)
			*name++ = (struct option){ row->alias, row->value != NULL, NULL, code };
	}
}

static const char *spelling(const struct cli_option *row, char text[static 64])
{
	if (row->letter)
		snprintf(text, 64, "-%c", row->letter);
	else
		snprintf(text, 64, "%s%s", row->role == CLI_ROLE_OPTION ? "--" : "", row->name);
	return text;
}

static int apply(struct parser *parser, const struct cli_option *row, const char *value)
{
	char name[64], other_name[64];

	if (row->refusal)
		return cli__usage_error("%s is not supported; %s", spelling(row, name),
					row->refusal);
	for (size_t i = 0; row->exclusive && i < parser->count; i++) {
		const struct cli_option *other = &parser->rows[i];

		if (parser->given[i] && other != row && other->exclusive == row->exclusive)
			return cli__usage_error("%s and %s exclude each other; give one of them",
						spelling(other, other_name), spelling(row, name));
	}
	parser->given[row - parser->rows] = true;
	given__note(row->name, value);

	const char *expected = row->set ? row->set(row, value) : NULL;

	if (expected)
		return cli__usage_error("bad value '%s' for %s; expected %s", value ? value : "",
					spelling(row, name), expected);
	return 0;
}

static int apply_positional(struct parser *parser, const char *value)
{
	for (size_t i = 0; i < parser->count; i++) {
		const struct cli_option *row = &parser->rows[i];

		if (row->role == CLI_ROLE_POSITIONAL && (!parser->given[i] || row->repeated))
			return apply(parser, row, value);
	}
	return cli__usage_error("unexpected argument '%s'; see --help", value);
}

/* What follows "--" is the command or, for a tool that runs none, more positionals. */
static int apply_rest(struct parser *parser, char **rest, bool after_dashes)
{
	int err = 0;

	for (const struct cli_option *row = parser->rows; after_dashes && row->role; row++) {
		if (row->role != CLI_ROLE_COMMAND)
			continue;
		if (!*rest)
			return cli__usage_error("'--' must be followed by a command");
		*(char ***)row->dest = rest;
		return apply(parser, row, *rest);
	}
	for (; *rest && !err; rest++)
		err = apply_positional(parser, *rest);
	return err;
}

static int apply_code(struct parser *parser, int code, const char *argument)
{
	if (code == POSITIONAL)
		return apply_positional(parser, optarg);
	if (code == ':')
		return cli__usage_error("%s needs a value; see --help", argument);
	if (code >= LONG_OPTION_BASE)
		return apply(parser, &parser->rows[code - LONG_OPTION_BASE], optarg);
	if (code != '?')
		return apply(parser, row_of_letter(parser->rows, code), optarg);
	if (optopt >= LONG_OPTION_BASE)
		return cli__usage_error("'%s' takes no value; see --help", argument);
	if (!optopt)
		return cli__usage_error("unknown or ambiguous option '%s'; see --help", argument);
	if (optopt != '?')
		return cli__usage_error("unknown option '-%c'; see --help", optopt);
	return apply(parser, row_of_letter(parser->rows, 'h'), NULL);
}

/* BCC's tools differ in whether the duration is -d or -D, and have another use for the other. */
static int check_duration_letter(struct parser *parser, int letter, const char *next)
{
	const struct cli_option *flag = row_of_letter(parser->rows, letter);
	const struct cli_option *twin = row_of_letter(parser->rows, letter ^ ('a' ^ 'A'));
	uint64_t ns;

	if (!flag || flag->value || !twin || !twin->name || strcmp(twin->name, "duration") != 0 ||
	    !next || parse__duration_ns(next, &ns))
		return 0;
	return cli__usage_error(
		"-%c is --%s here, and takes no value; for the duration write -%c %s", letter,
		flag->name, twin->letter, next);
}

static int parse_arguments(struct parser *parser, int argc, char **argv)
{
	int consumed = 1, code;

	optind = 0;
	while ((code = getopt_long(argc, argv, parser->letters, parser->names, NULL)) != -1) {
		bool is_letter = code < LONG_OPTION_BASE && isalpha(code);
		/* The rest of a word such as -d3, or else the next word. */
		const char *next = is_letter && optind == consumed ? strchr(argv[optind], code) + 1
								   : argv[optind];
		int err = is_letter ? check_duration_letter(parser, code, next) : 0;

		err = err ?: apply_code(parser, code, argv[optind - 1]);
		if (err)
			return err;
		consumed = optind;
	}
	return apply_rest(parser, argv + optind, consumed < optind);
}

static int check_required(const struct parser *parser)
{
	for (size_t i = 0; i < parser->count; i++) {
		const struct cli_option *row = &parser->rows[i];

		if (row->required && !parser->given[i] && !(row->unless && *row->unless))
			return cli__usage_error("%s is missing; see --help", row->name);
	}
	return 0;
}

enum cli_outcome cli__parse(const struct cli *cli, int argc, char **argv)
{
	struct parser parser = {};

	wants_help = wants_version = false;
	completion_shell = SHELL_NONE;
	parser.count = cli__gather_rows(cli, parser.rows);
	build_getopt_tables(&parser);
	if (parse_arguments(&parser, argc, argv))
		return CLI_FAILED;
	if (wants_help)
		help__print(cli, parser.rows, stdout);
	else if (wants_version)
		printf("%s (Tracewell) %s\n", program_invocation_short_name, TRACEWELL_VERSION);
	else if (completion_shell != SHELL_NONE)
		completion__print(completion_shell, program_invocation_short_name, cli, stdout);
	else
		return check_required(&parser) ? CLI_FAILED : CLI_RUN;
	return CLI_DONE;
}

/* Were a standard stream closed, the next file opened would take its place. */
static void occupy_standard_streams(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++) {
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
			return;
	}
}

int cli__main(const char *name, const struct cli *cli, int argc, char **argv)
{
	program_invocation_short_name = (char *)name;
	prctl(PR_SET_NAME, name);
	occupy_standard_streams();
	/* Both then come back from write() as errors. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	enum cli_outcome outcome = cli__parse(cli, argc, argv);
	int result = outcome == CLI_RUN ? cli->run() : outcome == CLI_DONE ? 0 : CLI_BAD_USAGE;

	if (result == CLI_FINISHED)
		result = 0;
	if (result >= 0 && (fflush(stdout) || ferror(stdout)) && errno != EPIPE)
		result = log_errno(-errno, "cannot write to standard output");
	if (result == -EPIPE)
		return 0;
	return result == CLI_BAD_USAGE ? 2 : result < 0 ? 1 : result;
}

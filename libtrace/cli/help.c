#include "libtrace/cli/help.h"

#include <errno.h>
#include <string.h>

#define HELP_COLUMN 31

static void print_usage(const struct cli_option *rows, FILE *out)
{
	fprintf(out, "usage: %s [OPTIONS]", program_invocation_short_name);
	for (const struct cli_option *row = rows; row->role; row++) {
		if (row->role == CLI_ROLE_POSITIONAL)
			fprintf(out, row->required ? " %s%s" : " [%s%s]", row->name,
				row->repeated ? "..." : "");
	}
	for (const struct cli_option *row = rows; row->role; row++) {
		if (row->role == CLI_ROLE_COMMAND)
			fprintf(out, " [%s]", row->name);
	}
	fputc('\n', out);
}

static void print_row(const struct cli_option *row, FILE *out)
{
	int width = fprintf(out, "  ");

	if (row->role != CLI_ROLE_OPTION) {
		width += fprintf(out, "%s", row->name);
	} else {
		if (row->letter)
			width += fprintf(out, "-%c%s", row->letter, row->name ? ", " : "");
		else
			width += fprintf(out, "    ");
		if (row->name)
			width += fprintf(out, "--%s", row->name);
		if (row->value)
			width += fprintf(out, " %s", row->value);
	}
	if (width >= HELP_COLUMN) {
		fputc('\n', out);
		width = 0;
	}
	fprintf(out, "%*s%s\n", HELP_COLUMN - width, "", row->help);
}

void help__print(const struct cli *cli, const struct cli_option *rows, FILE *out)
{
	print_usage(rows, out);
	fprintf(out, "\n%s\n%s", cli->summary, rows->role == CLI_ROLE_HEADING ? "" : "\n");
	for (const struct cli_option *row = rows; row->role; row++) {
		if (row->role == CLI_ROLE_HEADING)
			fprintf(out, "\n%s:\n", row->help);
		else if (row->help)
			print_row(row, out);
	}
	fputs("\nExamples:\n", out);
	for (const char *line = cli->examples; *line;) {
		int length = (int)strcspn(line, "\n");

		fprintf(out, "  %.*s\n", length, line);
		line += length + (line[length] != '\0');
	}
}

#include "libtrace/cli/completion.h"

#include <string.h>

#include "libtrace/base/text.h"

const char *const shell_names[] = { "bash", "zsh", NULL };

struct spellings {
	char texts[3][64];
	int count;
};

/* None for a hidden row, or one that is not an option. */
static struct spellings spellings_of(const struct cli_option *row)
{
	struct spellings all = {};

	if (row->role != CLI_ROLE_OPTION || !row->help)
		return all;
	if (row->letter)
		snprintf(all.texts[all.count++], sizeof(all.texts[0]), "-%c", row->letter);
	if (row->name)
		snprintf(all.texts[all.count++], sizeof(all.texts[0]), "--%s", row->name);
	if (row->alias)
		snprintf(all.texts[all.count++], sizeof(all.texts[0]), "--%s", row->alias);
	return all;
}

static bool names_files(const char *value)
{
	return strcasestr(value, "FILE") || strstr(value, "PATH") || strstr(value, "DIR");
}

static void print_words(const char *const *words, FILE *out)
{
	for (int i = 0; words[i]; i++)
		fprintf(out, "%s%s", i ? " " : "", words[i]);
}

static void print_bash_value(const struct cli_option *row, FILE *out)
{
	struct spellings all = spellings_of(row);

	if (!all.count || !row->value)
		return;
	for (int i = 0; i < all.count; i++)
		fprintf(out, "%s%s", i ? " | " : "\t", all.texts[i]);
	fputs(") ", out);
	if (row->words) {
		fputs("words='", out);
		print_words(row->words, out);
		fputs("'", out);
	} else if (text__starts_with(row->value, "PID")) {
		fputs("words=$(cd /proc && echo [0-9]*)", out);
	} else {
		fputs(names_files(row->value) ? "return" : "words=", out);
	}
	fputs(" ;;\n", out);
}

/* An empty reply falls back on file names, unless that is turned off. */
static void print_bash(const char *tool, const struct cli_option *rows, FILE *out)
{
	fprintf(out, "_tracewell_%s()\n{\n\tlocal words='", tool);
	for (const struct cli_option *row = rows; row->role; row++) {
		struct spellings all = spellings_of(row);

		for (int i = 0; i < all.count; i++)
			fprintf(out, " %s", all.texts[i]);
	}
	fputs("'\n\n\tcase $3 in\n", out);
	for (const struct cli_option *row = rows; row->role; row++)
		print_bash_value(row, out);
	fprintf(out,
		"\t--) mapfile -t COMPREPLY < <(compgen -c -- \"$2\"); return ;;\n"
		"\t*) [[ $2 == -* && \" ${COMP_WORDS[*]:0:COMP_CWORD} \" != *' -- '* ]] || return ;;\n"
		"\tesac\n"
		"\tcompopt +o default 2>/dev/null\n"
		"\tmapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n"
		"}\n"
		"complete -o default -F _tracewell_%s %s %s" TOOL_ALIAS_SUFFIX "\n",
		tool, tool, tool);
}

/* Inside single quotes, inside a specification for _arguments. */
static void print_zsh_text(const char *text, FILE *out)
{
	for (; *text; text++) {
		if (*text == '\'')
			fputs("'\\''", out);
		else
			fprintf(out, "%s%c", strchr("[]:\\", *text) ? "\\" : "", *text);
	}
}

static void print_zsh_value(const struct cli_option *row, FILE *out)
{
	const char *name = row->value;

	fputc(':', out);
	print_zsh_text(name, out);
	fputc(':', out);
	if (row->words) {
		fputc('(', out);
		print_words(row->words, out);
		fputc(')', out);
	} else {
		fputs(names_files(name)		       ? "_files"
		      : text__starts_with(name, "PID") ? "_pids"
						       : " ",
		      out);
	}
}

static void print_zsh_option(const struct cli_option *row, const char *spelling, FILE *out)
{
	fprintf(out, " \\\n\t'%s%s[", spelling, !row->value ? "" : spelling[1] == '-' ? "=" : "+");
	print_zsh_text(row->help, out);
	fputc(']', out);
	if (row->value)
		print_zsh_value(row, out);
	fputc('\'', out);
}

static void print_zsh(const char *tool, const struct cli_option *rows, FILE *out)
{
	fprintf(out,
		"#compdef %s %s" TOOL_ALIAS_SUFFIX "\n"
		"local dashes=${words[(i)--]}\n"
		"if ((dashes < CURRENT)); then\n"
		"\tshift $dashes words\n"
		"\t((CURRENT -= dashes))\n"
		"\t_normal\n"
		"\treturn\n"
		"fi\n"
		"_arguments -s",
		tool, tool);
	for (const struct cli_option *row = rows; row->role; row++) {
		struct spellings all = spellings_of(row);

		for (int i = 0; i < all.count; i++)
			print_zsh_option(row, all.texts[i], out);
		if (row->role == CLI_ROLE_POSITIONAL && names_files(row->name))
			fputs(" \\\n\t'*:file:_files'", out);
	}
	fputc('\n', out);
}

void completion__print(enum shell shell, const char *tool, const struct cli *cli, FILE *out)
{
	struct cli_option rows[CLI_MAX_ROWS + 1];

	cli__gather_rows(cli, rows);
	(shell == SHELL_BASH ? print_bash : print_zsh)(tool, rows, out);
}

static const char *const dispatchers[] = {
	[SHELL_BASH] = "\tif ((COMP_CWORD == 1)); then\n"
		       "\t\tcompopt +o default 2>/dev/null\n"
		       "\t\tmapfile -t COMPREPLY < <(compgen -W \"$names\" -- \"$2\")\n"
		       "\telif declare -F \"_tracewell_${COMP_WORDS[1]}\" >/dev/null; then\n"
		       "\t\t\"_tracewell_${COMP_WORDS[1]}\" \"$@\"\n"
		       "\tfi\n"
		       "}\n"
		       "complete -o default -F _tracewell tracewell\n",
	[SHELL_ZSH] = "\tif ((CURRENT == 2)); then\n"
		      "\t\tcompadd -- $=names\n"
		      "\telif whence \"_tracewell_$words[2]\" >/dev/null; then\n"
		      "\t\tshift words\n"
		      "\t\t((CURRENT--))\n"
		      "\t\t\"_tracewell_$words[1]\"\n"
		      "\tfi\n"
		      "}\n"
		      "_tracewell \"$@\"\n",
};

void completion__print_program(enum shell shell, const struct named_tool *tools, FILE *out)
{
	if (shell == SHELL_ZSH)
		fputs("#compdef tracewell\n", out);
	for (const struct named_tool *tool = tools; tool->name; tool++) {
		/* A tool's script for zsh is the body of a function. */
		if (shell == SHELL_ZSH)
			fprintf(out, "_tracewell_%s()\n{\n", tool->name);
		completion__print(shell, tool->name, tool->cli, out);
		if (shell == SHELL_ZSH)
			fputs("}\n", out);
	}
	fputs("_tracewell()\n{\n\tlocal names='--help --version", out);
	for (const struct named_tool *tool = tools; tool->name; tool++)
		fprintf(out, " %s", tool->name);
	fprintf(out, "'\n\n%s", dispatchers[shell]);
}

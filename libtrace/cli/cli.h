/* One table of rows per tool drives its parsing, its help and its shell completions. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "libtrace/base/macros.h"

/* What a tool's run() returns, through cli__usage_error(), for exit status 2. */
#define CLI_BAD_USAGE (-4096)
/* Unwinds run() as an error does, but with status 0: the job is already done. */
#define CLI_FINISHED (-4097)

enum cli_role {
	CLI_ROLE_END,
	CLI_ROLE_OPTION,
	CLI_ROLE_POSITIONAL, /* filled in the order of the rows */
	CLI_ROLE_COMMAND,    /* whatever follows "--"; dest is a char ** */
	CLI_ROLE_HEADING,
};

struct cli_option;

/*
 * Stores a row's value, which is NULL for a flag. Returns NULL, or what was expected in its place,
 * such as "a number from 1 to 9".
 */
typedef const char *cli_setter(const struct cli_option *row, const char *value);

struct cli_option {
	enum cli_role role;
	char letter;	   /* 0 for none */
	const char *name;  /* the long option, or a positional's name in the help */
	const char *alias; /* a second long spelling */
	const char *value; /* its name in the help; NULL for a flag */
	const char *help;  /* NULL hides the row */
	cli_setter *set;
	void *dest;
	int64_t min, max;	  /* for numbers; a choice stores min */
	const char *const *words; /* NULL-terminated: the values allowed */
	const void *exclusive;	  /* rows that share a non-NULL pointer exclude one another */
	bool required, repeated;  /* positionals */
	const bool *unless;	  /* a flag that excuses a required one */
	const char *refusal;	  /* the option is an error, for this reason */
	/* Fills in the members that are not constants, in a copy of the row, before it is used. */
	void (*complete)(struct cli_option *row);
};

struct cli {
	const char *question; /* that the tool answers, for the list of tools */
	const char *summary;
	const char *examples; /* lines, each ending in a newline */
	const struct cli_option *options;
	/* Returns a negative errno that it has reported (status 1), CLI_BAD_USAGE (2), or the
	 * status. */
	int (*run)(void);
};

/* Fails to compile unless the pointer has the given type. */
#define CLI_DEST(type, pointer) _Generic((pointer), type * : (pointer))
#define CLI_ENUM_DEST(pointer)                                                                     \
	((pointer) + 0 * sizeof(char[sizeof(*(pointer)) == sizeof(int) ? 1 : -1]))

/* A row with a setter of your own. More fields may follow, here and in the macros below. */
#define CLI_OPTION(letter_, name_, value_, set_, dest_, help_, ...)                                \
	{                                                                                          \
		.role = CLI_ROLE_OPTION, .letter = (letter_), .name = (name_), .value = (value_),  \
		.set = (set_), .dest = (dest_), .help = (help_), __VA_ARGS__                       \
	}
#define CLI_FLAG(letter, name, dest, help, ...)                                                    \
	CLI_OPTION(letter, name, NULL, cli__set_flag, CLI_DEST(bool, dest), help, __VA_ARGS__)
/* Stores a constant in an enum. Choices that share a destination exclude one another. */
#define CLI_CHOICE(letter, name, dest, constant, help, ...)                                        \
	CLI_OPTION(letter, name, NULL, cli__set_choice, CLI_ENUM_DEST(dest), help,                 \
		   .min = (constant), .exclusive = (dest), __VA_ARGS__)
/* Stores the index of one of the words in an enum. */
#define CLI_WORD(letter, name, value, dest, words_, help, ...)                                     \
	CLI_OPTION(letter, name, value, cli__set_word, CLI_ENUM_DEST(dest), help,                  \
		   .words = (words_), __VA_ARGS__)
#define CLI_RANGE(letter, name, value, dest, min_, max_, help, ...)                                \
	CLI_OPTION(letter, name, value, cli__set_range, CLI_DEST(int64_t, dest), help,             \
		   .min = (min_), .max = (max_), __VA_ARGS__)
#define CLI_STRING(letter, name, value, dest, help, ...)                                           \
	CLI_OPTION(letter, name, value, cli__set_string, CLI_DEST(const char *, dest), help,       \
		   __VA_ARGS__)
#define CLI_DURATION(letter, name, dest_ns, help, ...)                                             \
	CLI_OPTION(letter, name, "TIME", cli__set_duration, CLI_DEST(uint64_t, dest_ns), help,     \
		   __VA_ARGS__)
#define CLI_REFUSED(name, value, reason)                                                           \
	CLI_OPTION(0, name, value, NULL, NULL, NULL, .refusal = (reason))
#define CLI_POSITIONAL(name_, set_, dest_, help_, ...)                                             \
	{                                                                                          \
		.role = CLI_ROLE_POSITIONAL, .name = (name_), .set = (set_), .dest = (dest_),      \
		.help = (help_), __VA_ARGS__                                                       \
	}
#define CLI_COMMAND(dest_, help_, ...)                                                             \
	{                                                                                          \
		.role = CLI_ROLE_COMMAND, .name = "-- COMMAND...",                                 \
		.dest = CLI_DEST(char **, dest_), .help = (help_), __VA_ARGS__                     \
	}
#define CLI_HEADING(text)                                                                          \
	{                                                                                          \
		.role = CLI_ROLE_HEADING, .help = (text)                                           \
	}

cli_setter cli__set_flag, cli__set_choice, cli__set_word, cli__set_range, cli__set_string,
	cli__set_duration;

/* The rows that every tool has: -h, -V and, unless the tool takes the letter, -v. */
extern const struct cli_option cli_common_options[];

#define CLI_MAX_ROWS 96

/* The tool's rows, then the common ones, then {}. Returns how many come before that. */
size_t cli__gather_rows(const struct cli *cli, struct cli_option all[static CLI_MAX_ROWS + 1]);

enum cli_outcome {
	CLI_RUN,
	CLI_DONE, /* the help, the version or a completion script was printed */
	CLI_FAILED,
};

/* Fills the rows' destinations, which may point into argv. Reports a mistake in one line. */
enum cli_outcome cli__parse(const struct cli *cli, int argc, char **argv);

/* Takes the name for its output and its process, parses, runs the tool, and returns the status. */
int cli__main(const char *name, const struct cli *cli, int argc, char **argv);

int cli__usage_error(const char *format, ...) PRINTF_LIKE(1);

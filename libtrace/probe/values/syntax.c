#include "libtrace/probe/values/syntax.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/parse.h"
#include "libtrace/base/text.h"
#include "libtrace/cli/cli.h"

struct scanner {
	const char *text, *at;
	struct syntax_error *error;
};

int syntax_error__report(const struct syntax_error *error, const char *what, const char *text)
{
	if (!text[error->position])
		return cli__usage_error("%s '%s', column %zu, at the end: %s", what, text,
					error->position + 1, error->message);
	return cli__usage_error("%s '%s', column %zu, at '%.16s': %s", what, text,
				error->position + 1, text + error->position, error->message);
}

static bool fail(struct scanner *scanner, const char *message)
{
	*scanner->error = (struct syntax_error){ scanner->at - scanner->text, message };
	return false;
}

static bool skip(struct scanner *scanner, const char *token)
{
	if (!text__starts_with(scanner->at, token))
		return false;
	scanner->at += strlen(token);
	return true;
}

/* What comes before the next colon, which is passed; or NULL if there is none. */
static char *take_field(struct scanner *scanner)
{
	const char *start = scanner->at, *colon = strchr(start, ':');

	if (!colon)
		return NULL;
	scanner->at = colon + 1;
	return mem__printf("%.*s", (int)(colon - start), start);
}

static bool fail_at_end(struct scanner *scanner, const char *message)
{
	scanner->at += strlen(scanner->at);
	return fail(scanner, message);
}

static bool parse_prefix(struct scanner *scanner, struct probe_spec *spec)
{
	if (skip(scanner, "t:")) {
		spec->kind = PROBE_TRACEPOINT;
		if (*scanner->at == ':')
			return fail(scanner, "expected a category, as in t:sched:sched_waking");
		spec->group = take_field(scanner);
		return spec->group || fail_at_end(scanner, "expected t:CATEGORY:EVENT");
	}
	if (skip(scanner, "u:")) {
		spec->kind = PROBE_USDT;
		spec->binary = take_field(scanner);
		if (!spec->binary)
			return fail_at_end(scanner, "expected u:LIBRARY:PROBE");
		if (*scanner->at == ':')
			return fail(scanner, "expected a provider or a probe's name");
		spec->group = take_field(scanner);
		return true;
	}
	if (text__starts_with(scanner->at, "r:"))
		return fail(scanner, "leave out 'r:'; naming retval probes the return");
	if (skip(scanner, "p::"))
		return true;
	skip(scanner, "p:");
	spec->binary = take_field(scanner);
	spec->kind = spec->binary ? PROBE_USER : PROBE_KERNEL;
	return true;
}

bool probe_spec__parse(const char *text, struct probe_spec *spec, struct syntax_error *error)
{
	struct scanner scanner = { text, text, error };

	*spec = (struct probe_spec){};
	if (!parse_prefix(&scanner, spec))
		return false;
	spec->pattern = scanner.at;
	if (!*scanner.at)
		return fail(&scanner, "expected a name or a pattern");
	if (spec->kind == PROBE_USER && *scanner.at == ':')
		return fail(&scanner,
			    "a C++ or Rust name needs its file, as in ./app:ns::function");
	scanner.at += spec->kind == PROBE_USER ? strlen(scanner.at) : strcspn(scanner.at, ": \t");
	return !*scanner.at || fail(&scanner, "this cannot be part of a probe's name");
}

void probe_spec__done(struct probe_spec *spec)
{
	free(spec->binary);
	free(spec->group);
	*spec = (struct probe_spec){};
}

static void skip_spaces(struct scanner *scanner)
{
	while (isspace((unsigned char)*scanner->at))
		scanner->at++;
}

static size_t word_length(const char *text)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_')
		length++;
	return length;
}

static bool parse_type(struct scanner *scanner, struct value_ref *ref)
{
	static const struct {
		const char *name;
		enum value_style style;
		uint8_t size;
	} types[] = {
		{ "s8", VALUE_SIGNED, 1 },    { "s16", VALUE_SIGNED, 2 },
		{ "s32", VALUE_SIGNED, 4 },   { "s64", VALUE_SIGNED, 8 },
		{ "u8", VALUE_UNSIGNED, 1 },  { "u16", VALUE_UNSIGNED, 2 },
		{ "u32", VALUE_UNSIGNED, 4 }, { "u64", VALUE_UNSIGNED, 8 },
		{ "hex", VALUE_HEX, 0 },      { "str", VALUE_TEXT, 0 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
		if (word_length(scanner->at) == strlen(types[i].name) &&
		    skip(scanner, types[i].name)) {
			ref->style = types[i].style;
			ref->size = types[i].size;
			return true;
		}
	}
	return fail(scanner, "expected a type: s8, s16, s32, s64, u8, u16, u32, u64, hex or str");
}

static bool parse_value(struct scanner *scanner, struct value_ref *ref)
{
	size_t sigil = *scanner->at == '$', length = word_length(scanner->at + sigil);

	*ref = (struct value_ref){ .position = scanner->at - scanner->text };
	if (!length || isdigit((unsigned char)scanner->at[sigil]))
		return fail(scanner, "expected a name, such as arg1, retval or comm");
	length += sigil;
	if (length >= sizeof(ref->name))
		return fail(scanner, "this name is too long");
	memcpy(ref->name, scanner->at, length);
	scanner->at += length;
	if (*scanner->at == '.' || text__starts_with(scanner->at, "->"))
		return fail(scanner, "members cannot be followed; bpftrace does that");
	return !skip(scanner, ":") || parse_type(scanner, ref);
}

bool value_ref__parse(const char *text, struct value_ref *ref, struct syntax_error *error)
{
	struct scanner scanner = { text, text, error };

	return parse_value(&scanner, ref) &&
	       (!*scanner.at || fail(&scanner, "expected nothing more, or a type such as :s32"));
}

static bool parse_operator(struct scanner *scanner, struct probe_test *test)
{
	static const struct {
		const char *token;
		uint8_t orders;
	} operators[] = {
		{ "==", ORDER_EQUAL },
		{ "!=", ORDER_LESS | ORDER_GREATER },
		{ "<=", ORDER_LESS | ORDER_EQUAL },
		{ ">=", ORDER_GREATER | ORDER_EQUAL },
		{ "<", ORDER_LESS },
		{ ">", ORDER_GREATER },
	};

	for (size_t i = 0; i < ARRAY_SIZE(operators); i++) {
		if (skip(scanner, operators[i].token)) {
			test->orders = operators[i].orders;
			return true;
		}
	}
	return fail(scanner, "expected ==, !=, <, <=, > or >=");
}

static bool parse_string(struct scanner *scanner, struct probe_test *test)
{
	char *text = (char *)test->text;
	const char *opening = scanner->at;
	size_t length = 0;

	if (test->orders != ORDER_EQUAL && test->orders != (ORDER_LESS | ORDER_GREATER))
		return fail(scanner, "a string can be compared only with == or !=");
	for (scanner->at++; *scanner->at != *opening; scanner->at++) {
		if (!*scanner->at) {
			scanner->at = opening;
			return fail(scanner, "this string has no closing quote");
		}
		/* One byte is for the NUL, and one tells a longer string from this one. */
		if (length == sizeof(test->text) - 2)
			return fail(scanner, "a string can have at most 62 bytes");
		if (skip(scanner, "\\") && *scanner->at != '\\' && *scanner->at != *opening)
			return fail(scanner, "only a quote or a backslash can follow a backslash");
		text[length++] = *scanner->at;
	}
	scanner->at++;
	test->is_text = true;
	return true;
}

static bool parse_fraction(struct scanner *scanner, struct comparison *comparison)
{
	char *end;

	comparison->real = strtod(scanner->at, &end);
	if (!isfinite(comparison->real) || word_length(end) || *end == '.')
		return fail(scanner, "expected a number such as 2.5 or 1e-3");
	comparison->is_fraction = true;
	scanner->at = end;
	return true;
}

static bool parse_number(struct scanner *scanner, struct comparison *comparison)
{
	size_t sign = *scanner->at == '-', length = word_length(scanner->at + sign);
	char digits[32];
	uint64_t number;

	snprintf(digits, sizeof(digits), "%.*s", (int)MIN(length, sizeof(digits)),
		 scanner->at + sign);
	if (!isdigit((unsigned char)digits[0]))
		return fail(scanner, "expected a number, or a string in quotes");
	if (digits[0] == '0' && isdigit((unsigned char)digits[1]))
		return fail(scanner, "octal is not read; write it in decimal or after 0x");

	char after_digits = scanner->at[sign + strspn(scanner->at + sign, "0123456789")];

	if (after_digits == '.' || tolower((unsigned char)after_digits) == 'e')
		return parse_fraction(scanner, comparison);
	if (length >= sizeof(digits) || parse__u64(digits, &number) ||
	    (sign && number > (uint64_t)INT64_MAX + 1))
		return fail(scanner, "expected a 64-bit number, in decimal or after 0x");
	comparison->test.number = sign ? 0 - number : number;
	comparison->real = sign ? -(double)number : (double)number;
	comparison->is_negative = sign && number;
	scanner->at += sign + length;
	return true;
}

static bool parse_comparison(struct scanner *scanner, struct comparison *comparison)
{
	skip_spaces(scanner);
	if (!parse_value(scanner, &comparison->value))
		return false;
	skip_spaces(scanner);
	if (!parse_operator(scanner, &comparison->test))
		return false;
	skip_spaces(scanner);
	if (*scanner->at == '"' || *scanner->at == '\'')
		return parse_string(scanner, &comparison->test);
	return parse_number(scanner, comparison);
}

bool where__parse(const char *text, struct where *where, struct syntax_error *error)
{
	struct scanner scanner = { text, text, error };

	memset(where, 0, sizeof(*where));
	do {
		if (where->count == PROBE_MAX_TESTS)
			return fail(&scanner, "there can be at most 8 comparisons");
		if (!parse_comparison(&scanner, &where->comparisons[where->count++]))
			return false;
		skip_spaces(&scanner);
	} while (skip(&scanner, "&&"));
	return !*scanner.at ||
	       fail(&scanner, "expected && or the end; for more than that, use bpftrace");
}

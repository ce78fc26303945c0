#include "libtrace/sym/demangle.h"

#include <ctype.h>
#include <errno.h>
#include <libiberty/demangle.h>
#include <stdbool.h>
#include <string.h>

/* libiberty has one too. */
#undef ARRAY_SIZE

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/sym/confined.h"

/* This bounds the demangler's depth, in place of its own limit, which real C++ names exceed. */
#define MAX_SYMBOL_BYTES 4096
/* Back-references let a short symbol stand for gigabytes of text, or for endless work with none. */
#define MAX_NAME_BYTES 4096
#define MAX_CPU_NS (250 * NSEC_PER_MSEC)

/* glibc calls its own functions by such aliases, and its debug files name them so. */
#define GLIBC_INTERNAL_PREFIX "__GI_"

struct name {
	const char *symbol;
	size_t length; /* 0 if the symbol is invalid */
	char text[MAX_NAME_BYTES + sizeof("...")];
};

static bool is_clone_suffix(const char *suffix)
{
	static const char *const numbered[] = { ".isra.",   ".constprop.",   ".part.",
						".llvm.",   ".lto_priv.",    ".__uniq.",
						".cold.",   ".specialized.", ".localalias.",
						".__part.", ".clone." };

	for (size_t i = 0; i < ARRAY_SIZE(numbered); i++) {
		if (text__starts_with(suffix, numbered[i]) &&
		    isxdigit((unsigned char)suffix[strlen(numbered[i])]))
			return true;
	}
	return !strcmp(suffix, ".cold") || !strcmp(suffix, ".localalias");
}

void demangle__trim(char *symbol)
{
	size_t prefix = strlen(GLIBC_INTERNAL_PREFIX);

	if (!symbol[0])
		return;
	if (text__starts_with(symbol, GLIBC_INTERNAL_PREFIX) && symbol[prefix])
		memmove(symbol, symbol + prefix, strlen(symbol + prefix) + 1);
	symbol[1 + strcspn(symbol + 1, "@")] = '\0';
	for (char *dot = strchr(symbol + 1, '.'); dot; dot = strchr(dot + 1, '.')) {
		if (is_clone_suffix(dot)) {
			*dot = '\0';
			return;
		}
	}
}

static void append(const char *text, size_t length, void *context)
{
	struct name *name = context;
	size_t taken = MIN(length, MAX_NAME_BYTES - name->length);

	memcpy(name->text + name->length, text, taken);
	name->length += taken;
	name->text[name->length] = '\0';
	if (taken < length) {
		memcpy(name->text + name->length, "...", sizeof("..."));
		confined__leave();
	}
}

/*
 * The C++ demangler puts an array on the stack with two pointers for each pair of a template and a
 * reference to a template's parameter, and may count each of those twice. One that is too large
 * would reach past the stack's guard.
 */
static bool fits_the_stack(const char *symbol)
{
	size_t templates = 0, references = 0;

	for (const char *at = symbol; *at; at++) {
		templates += *at == 'I';
		references += (*at == 'R' || *at == 'O') && (at[1] == 'T' || at[1] == 'S');
	}
	return 2 * templates * 2 * references * 2 * sizeof(void *) <= CONFINED_STACK_BYTES / 2;
}

/* The demanglers that take a callback keep their state on the stack. */
static void run_demanglers(void *data)
{
	struct name *name = data;

	/* Rust first: its older symbols are valid C++ too. */
	if (rust_demangle_callback(name->symbol, 0, append, name))
		return;
	name->length = 0;
	if (!fits_the_stack(name->symbol) ||
	    !cplus_demangle_v3_callback(name->symbol, DMGL_NO_RECURSE_LIMIT, append, name))
		name->length = 0;
}

/* Just past the bracket that closes the one at the start, or NULL. */
static const char *skip_brackets(const char *text, char close)
{
	size_t depth = 0;

	for (const char *at = text; *at; at++) {
		depth += *at == text[0];
		if (*at == close && --depth == 0)
			return at + 1;
	}
	return NULL;
}

/*
 * Past the parameter list that starts here, or NULL if the parenthesis is something else: a cast,
 * a function type, "(anonymous namespace)" or the name of operator().
 */
static const char *skip_parameters(const char *name, const char *at)
{
	static const char *const qualifiers[] = { " const", " volatile", " &&", " &" };
	size_t before = at - name;

	if (!before || strchr(" :(", at[-1]) ||
	    (before >= 8 && text__starts_with(at - 8, "operator()")) ||
	    text__starts_with(at, "(anonymous namespace)"))
		return NULL;

	const char *end = skip_brackets(at, ')');
	for (size_t i = 0; end && i < ARRAY_SIZE(qualifiers); i++) {
		if (text__starts_with(end, qualifiers[i]))
			end += strlen(qualifiers[i]);
	}
	return end && (!*end || *end == '#' || text__starts_with(end, "::")) ? end : NULL;
}

/* The demangler leaves out only the outermost list: not a lambda's, its parent's or a thunk's. */
static char *without_clutter(const char *name)
{
	char *result = mem__alloc(strlen(name) + 1, 1);
	size_t length = 0;

	for (const char *at = name; *at;) {
		const char *end = NULL;

		if (*at == '(')
			end = skip_parameters(name, at);
		else if (text__starts_with(at, "[abi:"))
			end = skip_brackets(at, ']');

		if (end)
			at = end;
		else
			result[length++] = *at++;
	}
	return result;
}

char *demangle__symbol(const char *symbol)
{
	struct name name = { .symbol = symbol };
	int err = -EINVAL;

	if ((text__starts_with(symbol, "_Z") || text__starts_with(symbol, "_R")) &&
	    strlen(symbol) <= MAX_SYMBOL_BYTES)
		err = confined__call(run_demanglers, &name, MAX_CPU_NS);
	if (err || !name.length) {
		errno = err == -ETIME ? ETIME : EINVAL;
		return NULL;
	}
	return without_clutter(name.text);
}

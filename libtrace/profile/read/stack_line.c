/* Pieces of text that several formats have in common. */
#include <string.h>

#include "libtrace/base/text.h"
#include "libtrace/profile/read/reader.h"

#define ADDRESS_DIGITS 16

char *stack_line__trim(char *text)
{
	size_t length;

	text = line__skip_padding(text);
	for (length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
		length--;
	text[length] = '\0';
	return text;
}

/* strtod() alone would take "nan", "0x10" and "-1" too. */
bool stack_line__parse_count(const char *text, double *ret_count)
{
	char *end;

	if (!strspn(text, DIGITS ".") || text[strspn(text, DIGITS ".eE+-")])
		return false;
	*ret_count = strtod(text, &end);
	return !*end;
}

bool stack_line__is_banner(const char *text)
{
	static const char *const starts[] = { "Attaching ", "Attached ", "Detaching", "Sampling ",
					      "Tracing " };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (text__starts_with(text, starts[i]) && !strchr(text, ';'))
			return true;
	return strcmp(text, "^C") == 0 || (strlen(text) == strlen("00:00:00") && text[2] == ':' &&
					   !text[strspn(text, DIGITS ":")]);
}

void stack_line__drop_offset(char *name)
{
	for (char *plus = name + strlen(name); (plus = memrchr(name, '+', plus - name));) {
		bool is_hex = text__starts_with(plus, "+0x");
		char *digits = plus + (is_hex ? strlen("+0x") : 1);
		char *end = digits + strspn(digits, is_hex ? HEX_DIGITS : DIGITS);

		if (plus > name && end > digits && (!*end || text__starts_with(end, " ("))) {
			memmove(plus, end, strlen(end) + 1);
			return;
		}
	}
}

/* Cuts off the last parenthesis, which may hold others, as "(/a (deleted))" does. */
static char *take_module(char *text)
{
	size_t length = strlen(text), depth = 0;

	if (!text__ends_with(text, ")"))
		return NULL;
	for (char *at = text + length - 1; at > text; at--) {
		depth += (*at == ')') - (*at == '(');
		if (depth)
			continue;
		if (at[-1] != ' ')
			break;
		at[-1] = text[length - 1] = '\0';
		return at + 1;
	}
	return NULL;
}

char *stack_line__perf_frame(char *text, enum flame_kind *ret_kind)
{
	size_t digits = strspn(text, HEX_DIGITS);
	char *module, *name;

	if (!digits || digits > ADDRESS_DIGITS || (text[digits] && !strchr(BLANKS, text[digits])))
		return NULL;
	module = take_module(text);
	name = stack_line__trim(text + digits);
	stack_line__drop_offset(name);
	*ret_kind = KIND_FROM_NAME;
	if (digits == ADDRESS_DIGITS && text__starts_with(text, "ff"))
		*ret_kind = FLAME_KERNEL;
	else if (module && text__ends_with(module, ".map"))
		*ret_kind = FLAME_JIT;
	if (*name && strcmp(name, UNKNOWN_NAME) != 0)
		return name;
	if (!module || module[0] != '/')
		return *name ? name : text;

	/* "[libc.so.6]" says more than "[unknown]". It fits where the path and its ')' were. */
	name = strrchr(module, '/');
	name[0] = '[';
	memmove(name - 1, name, strlen(name));
	name[strlen(name) - 1] = ']';
	return name - 1;
}

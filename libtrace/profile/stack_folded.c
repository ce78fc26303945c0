#include "libtrace/profile/stack_folded.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/profile/stack_merge.h"

#define DIGITS "0123456789"

/* What flamegraph.pl takes for a count: digits, then perhaps a point and more digits. */
static bool looks_like_count(const char *text)
{
	size_t length = strspn(text, DIGITS);

	if (length && text[length] == '.')
		length += 1 + strspn(text + length + 1, DIGITS);
	return length && !text[length];
}

/* Makes a name safe as one field, in place. */
static void escape(char *name)
{
	char *last_space;

	text__make_printable(name);
	for (char *at = name; (at = strchr(at, ';'));)
		*at = ':';

	/* "worker 1" before the count would read as the two counts of a differential graph. */
	last_space = strrchr(name, ' ');
	if (last_space && looks_like_count(last_space + 1))
		*last_space = '_';
}

static char *render_field(const struct stack_field *field, enum stack_layout layout,
			  const struct stack_style *style)
{
	if (stack_field__is_hidden(field, layout, style))
		return mem__strdup("");

	OWNED_MEM char *name = stack_field__describe(field);
	const char *suffix =
		field->frame && style->annotations ? frame__annotation(field->frame) : "";
	char *text = mem__printf("%s%s", name, suffix);

	escape(text);
	return text;
}

void stack_folded__write(const struct stack_profile *profile, const struct stack_style *style,
			 FILE *out)
{
	struct stack_merge merge;

	stack_merge__init(&merge, profile, style, render_field);
	VEC_FOR_EACH(&merge.stacks, stack) {
		size_t count;
		const char *const *texts = stack_merge__texts(&merge, stack, &count);

		for (size_t i = 0; i < count; i++) {
			/* A hidden task leaves an empty root, as in BCC, but no gap. */
			if (i && !texts[i][0])
				continue;
			if (i)
				fputc(';', out);
			fputs(texts[i], out);
		}
		/* A bare count is not a line that readers accept. */
		if (count == 1 && !texts[0][0])
			fputs(";[unknown]", out);
		fprintf(out, " %" PRIu64 "\n", stack_unit__printed(profile->unit, stack->weight));
	}
	stack_merge__done(&merge);
}

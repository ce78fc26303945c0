#include "libtrace/probe/values/values.h"

#include <stdarg.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"
#include "libtrace/base/text.h"

bool value_ref__is_result(const struct value_ref *ref)
{
	return strcmp(ref->name, "retval") == 0;
}

const struct probe_argument *value_ref__find(const struct value_ref *ref,
					     const struct probe_arguments *arguments)
{
	uint64_t number;

	if (value_ref__is_result(ref))
		return arguments->result.fetch.source ? &arguments->result : NULL;
	for (size_t i = 0; i < arguments->count; i++) {
		if (strcmp(arguments->items[i].name, ref->name) == 0)
			return &arguments->items[i];
	}
	if (text__starts_with(ref->name, "arg") && !parse__u64(ref->name + 3, &number) &&
	    number >= 1 && number <= arguments->count)
		return &arguments->items[number - 1];
	return NULL;
}

const struct probe_argument *value_ref__find_of_task(const struct value_ref *ref)
{
	static const struct probe_argument values[] = {
		{ "pid", .fetch = { .source = SOURCE_TGID, .size = 4 }, .style = VALUE_UNSIGNED },
		{ "tid", .fetch = { .source = SOURCE_TID, .size = 4 }, .style = VALUE_UNSIGNED },
		{ "cpu", .fetch = { .source = SOURCE_CPU, .size = 4 }, .style = VALUE_UNSIGNED },
		{ "comm", .fetch = { .source = SOURCE_COMM, .size = 8 }, .style = VALUE_TEXT },
	};

	for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
		if (strcmp(ref->name + (ref->name[0] == '$'), values[i].name) == 0)
			return &values[i];
	}
	return NULL;
}

int wanted_value__refuse(const struct wanted_value *value, const char *format, ...)
{
	char message[640];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(message, sizeof(message), format, arguments);
	va_end(arguments);
	return syntax_error__report(&(struct syntax_error){ value->ref.position, message },
				    value->what, value->text);
}

static int refuse_unknown(const struct wanted_value *value, const char *probe,
			  const struct probe_arguments *arguments)
{
	OWNED_MEM char *names = NULL;
	size_t size;
	FILE *out = open_memstream(&names, &size);

	if (!out)
		return -ENOMEM;
	if (arguments->count)
		fprintf(out, arguments->count > 1 ? "arg1 to arg%zu, " : "arg%zu, ",
			arguments->count);
	for (size_t i = 0; i < arguments->count; i++) {
		if (arguments->items[i].name[0])
			fprintf(out, "%s, ", arguments->items[i].name);
	}
	fputs(arguments->result.fetch.source ? "retval, " : "", out);
	fclose(out);
	return wanted_value__refuse(value, "%s has no '%s'; it has %s$pid, $tid, $cpu and $comm",
				    probe, value->ref.name, names);
}

static bool is_text_in_place(const struct probe_fetch *fetch)
{
	return fetch->source == SOURCE_ARRAY || fetch->source == SOURCE_DYNAMIC ||
	       fetch->source == SOURCE_COMM;
}

/* A written type can narrow a number, but never reads past it. */
static void apply_type(const struct value_ref *ref, struct probe_fetch *fetch)
{
	if (ref->size && ref->size <= fetch->size) {
		fetch->size = ref->size;
		fetch->is_signed = ref->style == VALUE_SIGNED;
	} else if (ref->style == VALUE_HEX) {
		fetch->is_signed = fetch->is_float = false;
	}
}

/* An int that is -1 equals 0xffffffff, as in C. */
static void match_bit_pattern(const struct comparison *comparison, struct probe_fetch *fetch)
{
	uint8_t orders = comparison->test.orders;

	if ((orders == ORDER_EQUAL || orders == (ORDER_LESS | ORDER_GREATER)) &&
	    !comparison->is_negative && fetch->size < 8 &&
	    comparison->test.number >> (8 * fetch->size - 1) == 1)
		fetch->is_signed = false;
}

/* The constant is rounded as the value was, so that a float can equal 0.1. */
static void set_float_operand(const struct comparison *comparison, struct probe_fetch *fetch)
{
	union {
		double wide;
		float narrow;
		uint64_t bits;
	} operand = { .wide = comparison->real };

	if (fetch->size == sizeof(float))
		operand.narrow = (float)comparison->real;
	fetch->float_operand = probe_float_rank(operand.bits, fetch->size);
}

static enum value_style style_of(const struct wanted_value *value, enum value_style natural)
{
	if (!value->comparison)
		return value->ref.style ?: natural;
	if (value->comparison->test.is_text)
		return VALUE_TEXT;
	return value->ref.style ?: natural == VALUE_TEXT ? VALUE_HEX : natural;
}

static int check_type(const struct wanted_value *value, enum value_style style,
		      const struct probe_fetch *fetch)
{
	const struct comparison *comparison = value->comparison;
	const char *name = value->ref.name;

	if (comparison && value->ref.style &&
	    (value->ref.style == VALUE_TEXT) != comparison->test.is_text)
		return wanted_value__refuse(value, "the two sides are of different types");
	if (style == VALUE_TEXT && (fetch->size != 8 || fetch->is_float) &&
	    !is_text_in_place(fetch))
		return wanted_value__refuse(value, "%s is a number, not a string", name);
	if (style != VALUE_TEXT && is_text_in_place(fetch))
		return wanted_value__refuse(value, "%s is a string, not a number", name);
	if (comparison && fetch->source == SOURCE_COMM &&
	    strlen((const char *)comparison->test.text) >= COMM_SIZE)
		return wanted_value__refuse(value,
					    "the kernel keeps 15 bytes of a name; give those");
	if (fetch->is_float && style != VALUE_FLOAT)
		return wanted_value__refuse(value, "%s is floating-point; leave out the type",
					    name);
	if (comparison && comparison->is_fraction && !fetch->is_float)
		return wanted_value__refuse(value, "%s is an integer; compare it with one", name);
	if (!comparison || comparison->test.is_text || fetch->is_signed || fetch->is_float)
		return 0;

	bool asks_for_sign = comparison->is_negative ||
			     (!comparison->test.number &&
			      (comparison->test.orders == ORDER_LESS ||
			       comparison->test.orders == (ORDER_EQUAL | ORDER_GREATER)));

	if (asks_for_sign)
		return wanted_value__refuse(
			value, "%s is %s, so never negative; write %s:s32 for an int, or %s:s64",
			name, style == VALUE_UNTYPED ? "of unknown type" : "unsigned", name, name);
	if (style == VALUE_UNTYPED && strcmp(name, "retval") == 0 &&
	    comparison->test.orders != ORDER_EQUAL &&
	    comparison->test.orders != (ORDER_LESS | ORDER_GREATER))
		return wanted_value__refuse(
			value,
			"retval is of unknown type, and a failed int would look huge; write retval:s32 or retval:s64");
	return 0;
}

/* One that the user did not write, but that is shown because the probe declares it. */
static bool is_default(const struct wanted_value *value)
{
	return value->text == value->ref.name;
}

/* Said once, when the first default column is bound. */
static void mention_excess(const struct wanted_value *value, const char *probe,
			   const struct probe_arguments *arguments,
			   const struct probe_argument *argument)
{
	size_t usable = 0;

	for (size_t i = 0;
	     is_default(value) && !value->is_bound && !value->has_warned && i < arguments->count;
	     i++) {
		if (arguments->items[i].problem)
			continue;
		if (!usable++ && argument != &arguments->items[i])
			return;
	}
	if (usable > PROBE_MAX_COLUMNS)
		log_warn("%s has %zu values, of which the first %d are shown; name those you want",
			 probe, usable, PROBE_MAX_COLUMNS);
}

/* A default column stays, so that the probe's other places and values can be seen. */
static int bind_unreadable(struct wanted_value *value, const char *probe, const char *clone,
			   const char *reason, struct probe_fetch *ret_fetch)
{
	char message[600];

	snprintf(message, sizeof(message), "%s of %.150s cannot be read%s%.150s: %s",
		 value->ref.name, probe, clone ? " in its clone " : "", clone ?: "", reason);
	if (!is_default(value))
		return wanted_value__refuse(value, "%s", message);
	if (!value->has_warned)
		log_warn("%s", message);
	value->has_warned = true;
	*ret_fetch = (struct probe_fetch){ .source = SOURCE_UNREADABLE };
	return 0;
}

/* One column serves all of the probes. */
static int merge_style(struct wanted_value *value, enum value_style style)
{
	if (!value->is_bound || (style == VALUE_SIGNED &&
				 (value->style == VALUE_UNSIGNED || value->style == VALUE_UNTYPED)))
		value->style = style;
	value->is_bound = true;
	if ((style == VALUE_TEXT) != (value->style == VALUE_TEXT))
		return wanted_value__refuse(value,
					    "%s is a string at only some of the probes; add a type",
					    value->ref.name);
	if (!value->comparison && (style == VALUE_FLOAT) != (value->style == VALUE_FLOAT))
		return wanted_value__refuse(
			value,
			"%s is floating-point at only some of the probes; narrow the pattern",
			value->ref.name);
	return 0;
}

int wanted_value__bind(struct wanted_value *value, const char *probe,
		       const struct probe_arguments *arguments, struct probe_fetch *ret_fetch)
{
	const struct probe_argument *argument = value_ref__find(&value->ref, arguments);
	const struct comparison *comparison = value->comparison;
	struct probe_arguments refined;

	if (value->is_of_task && argument)
		return wanted_value__refuse(value,
					    "%s has a field of this name; write $%s for the task's",
					    probe, value->ref.name);
	if (argument && arguments->refine) {
		refined = *arguments;
		refined.refine(&refined, style_of(value, VALUE_UNTYPED) == VALUE_UNTYPED);
		arguments = &refined;
		argument = value_ref__find(&value->ref, arguments);
	}
	if (value->is_of_task)
		argument = value_ref__find_of_task(&value->ref);
	if (!argument)
		return refuse_unknown(value, probe, arguments);
	mention_excess(value, probe, arguments, argument);
	if (argument->problem || argument->obstacle)
		return bind_unreadable(value, probe, arguments->clone,
				       argument->obstacle ?: argument->problem, ret_fetch);

	enum value_style style = style_of(value, argument->style);

	*ret_fetch = argument->fetch;
	apply_type(&value->ref, ret_fetch);

	int err = merge_style(value, style) ?: check_type(value, style, ret_fetch);

	if (comparison && ret_fetch->is_float)
		set_float_operand(comparison, ret_fetch);
	else if (comparison && ret_fetch->is_signed && !value->ref.style)
		match_bit_pattern(comparison, ret_fetch);
	return err;
}

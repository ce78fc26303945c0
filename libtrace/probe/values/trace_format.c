/* A tracepoint's fields, from lines such as "field:char comm[16]; offset:8; size:16; signed:0;". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/probe/values/arguments.h"

enum value_style probe_argument__pointer_style(const struct probe_argument *argument)
{
	bool is_text = strcmp(argument->type, "const char *") == 0 ||
		       (strcmp(argument->type, "char *") == 0 && strstr(argument->name, "name"));

	return is_text && !strstr(argument->name, "buf") ? VALUE_TEXT : VALUE_HEX;
}

/* Every argument of a system call is listed as 8 unsigned bytes, whatever its type. */
static void narrow_to_declared_type(struct probe_argument *field)
{
	static const struct {
		const char *names;
		uint8_t size;
		bool is_signed;
	} types[] = {
		{ "|int|pid_t|clockid_t|key_t|key_serial_t|mqd_t|timer_t|rwf_t|__s32|", 4, true },
		{ "|unsigned int|unsigned|u32|__u32|uint32_t|uid_t|gid_t|qid_t|", 4, false },
		{ "|umode_t|", 2, false },
		{ "|long|off_t|loff_t|", 8, true },
	};
	const char *type = field->type + (text__starts_with(field->type, "const ") ? 6 : 0);
	char key[sizeof(field->type) + 2];

	snprintf(key, sizeof(key), "|%s|", type);
	for (size_t i = 0; field->fetch.size == 8 && i < ARRAY_SIZE(types); i++) {
		if (strstr(types[i].names, key)) {
			field->fetch.size = types[i].size;
			field->fetch.is_signed = types[i].is_signed;
		}
	}
}

static void classify(struct probe_argument *field, bool is_array, unsigned int size)
{
	struct probe_fetch *fetch = &field->fetch;

	if (strcmp(field->type, "__data_loc char[]") == 0) {
		*fetch = (struct probe_fetch){ .source = SOURCE_DYNAMIC,
					       .offset = fetch->offset,
					       .size = 4 };
		field->style = VALUE_TEXT;
		strcpy(field->type, "char[]");
	} else if (is_array && text__starts_with(field->type, "char[")) {
		fetch->source = SOURCE_ARRAY;
		fetch->array_size = size;
		field->style = VALUE_TEXT;
	} else if (strchr(field->type, '[') || strstr(field->type, "_loc ") || size > 8 ||
		   __builtin_popcount(size) != 1) {
		field->problem = "it is neither a number nor a string";
	} else if (strchr(field->type, '*')) {
		fetch->is_signed = false;
		field->style = probe_argument__pointer_style(field);
	} else {
		narrow_to_declared_type(field);
		field->style = fetch->is_signed ? VALUE_SIGNED : VALUE_UNSIGNED;
	}
}

static bool read_attribute(const char *line, const char *key, unsigned long *ret_value)
{
	const char *found = strstr(line, key);

	if (found)
		*ret_value = strtoul(found + strlen(key), NULL, 10);
	return found && *ret_value <= UINT16_MAX;
}

static bool parse_field(char *line, struct probe_argument *field)
{
	char *type = strstr(line, "\tfield:"), *end = type ? strchr(type, ';') : NULL;
	unsigned long offset, size, is_signed;

	if (!end || !read_attribute(end, "offset:", &offset) ||
	    !read_attribute(end, "size:", &size) || !read_attribute(end, "signed:", &is_signed))
		return false;
	type += strlen("\tfield:");
	*end = '\0';

	char *bounds = end[-1] == ']' ? strrchr(type, '[') : NULL;

	if (bounds)
		*bounds = '\0';

	char *name = strrchr(type, ' ');

	if (!name)
		return false;
	*name++ = '\0';
	*field = (struct probe_argument){ .fetch = { .source = SOURCE_CONTEXT,
						     .offset = offset,
						     .size = MIN(size, 8),
						     .is_signed = is_signed } };
	snprintf(field->name, sizeof(field->name), "%s", name);
	snprintf(field->type, sizeof(field->type), "%s%s%s", type, bounds ? "[" : "",
		 bounds ? bounds + 1 : "");
	classify(field, bounds != NULL, size);
	return true;
}

void probe_arguments__of_format(struct probe_arguments *arguments, char *format)
{
	*arguments = (struct probe_arguments){ .are_declared = true };
	bool is_system_call = format && strstr(format, " __syscall_nr;");

	while (format && arguments->count < MAX_ARGUMENTS) {
		struct probe_argument field;

		if (!parse_field(strsep(&format, "\n"), &field) ||
		    text__starts_with(field.name, "common_") || !strcmp(field.name, "__syscall_nr"))
			continue;
		/* Newer kernels copy a call's strings for their own tracer, but not for BPF. */
		if (is_system_call && field.fetch.source == SOURCE_DYNAMIC)
			continue;
		arguments->items[arguments->count++] = field;
		if (strcmp(field.name, "ret") == 0)
			arguments->result = field;
	}
}

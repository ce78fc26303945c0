/* What --list prints. */
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/probe/points/points.h"

static int compare_names(const void *a, const void *b)
{
	return strcmp(((const struct probe_point *)a)->name, ((const struct probe_point *)b)->name);
}

static void print_name(const struct probe_spec *spec, const struct probe_point *point, FILE *out)
{
	static const char *const prefixes[] = { [PROBE_KERNEL] = "",
						[PROBE_USER] = "",
						[PROBE_TRACEPOINT] = "t:",
						[PROBE_USDT] = "u:" };
	OWNED_MEM char *name = mem__printf("%s%s%s%s", prefixes[spec->kind], spec->binary ?: "",
					   spec->binary ? ":" : "", point->name);

	text__make_printable(name);
	fputs(name, out);
}

static void print_arguments(const struct probe_arguments *arguments, bool is_function, FILE *out)
{
	fputs(" (", out);
	for (size_t i = 0; i < arguments->count; i++) {
		const struct probe_argument *argument = &arguments->items[i];
		int stem = (int)strcspn(argument->type, "[");

		fprintf(out, "%s%.*s%s", i ? ", " : "", stem, argument->type,
			!stem || argument->type[stem - 1] == '*' ? "" : " ");
		if (*argument->name)
			fputs(argument->name, out);
		else
			fprintf(out, "arg%zu", i + 1);
		fputs(argument->type + stem, out);
	}
	fputc(')', out);
	if (is_function)
		fprintf(out, " -> %s", arguments->result.type);
}

int probe_points__list(struct probe_points *points, FILE *out)
{
	const char *previous = NULL;

	VEC_SORT(&points->all, compare_names);
	VEC_FOR_EACH(&points->all, point) {
		struct probe_arguments arguments;

		if (point->name == previous)
			continue;
		previous = point->name;

		int err = probe_points__describe(points, point, &arguments);

		if (err)
			return err;
		print_name(&points->spec, point, out);
		if (arguments.are_declared)
			print_arguments(&arguments, points->spec.kind == PROBE_KERNEL, out);
		fputc('\n', out);
	}
	return 0;
}

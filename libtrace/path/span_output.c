#include "libtrace/path/span_output.h"

static int write_stacks(struct output *output, const void *data)
{
	const struct span_report *report = data;
	const struct writer *writer = stack_writers;

	while (writer->format != output__format(output))
		writer++;
	return report->stacks ? writer->write(output, report->stacks) : 0;
}

const struct writer span_writers[] = {
	{ .format = FORMAT_TEXT, .write = span_text__write },
	{ .format = FORMAT_FOLDED, .write = write_stacks },
	{ .format = FORMAT_JSON, .write = span_json__write },
	{ .format = FORMAT_PPROF, .write = write_stacks },
	{ .format = FORMAT_TRACE, .write = timeline__write, .state_size = sizeof(struct timeline) },
	{ .format = FORMAT_SVG, .write = write_stacks },
	{ .format = FORMAT_HTML,
	  .write = span_page__write,
	  .state_size = sizeof(struct span_page),
	  .done = span_page__done },
	{},
};

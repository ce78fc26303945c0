#include "libtrace/hist/heat_output.h"

#include "libtrace/base/log.h"
#include "libtrace/hist/heat_picture.h"
#include "libtrace/io/terminal.h"

#define FILE_COLUMNS 100

static struct heat_terminal describe_terminal(const struct output *output)
{
	if (!output__is_stdout(output) || !isatty(STDOUT_FILENO))
		return (struct heat_terminal){ .columns = FILE_COLUMNS };
	return (struct heat_terminal){ terminal__size().columns, terminal__wants_color() };
}

static struct heat_map *map_of(const void *report)
{
	return *(struct heat_map *const *)report;
}

static int explain(int err)
{
	return err ? log_error(err, "a total passes 2^63; draw a shorter time") : 0;
}

static int write_text(struct output *output, const void *report)
{
	return explain(heat_text__write(map_of(report), describe_terminal(output),
					output__stream(output)));
}

int heat_output__write_svg(struct output *output, const void *report)
{
	return explain(heat_svg__write(map_of(report), output__stream(output)));
}

int heat_output__write_html(struct output *output, const void *report)
{
	return explain(heat_html__write(map_of(report), output__stream(output)));
}

const struct writer heat_writers[] = {
	{ .format = FORMAT_TEXT, .write = write_text },
	{ .format = FORMAT_SVG, .write = heat_output__write_svg },
	{ .format = FORMAT_HTML, .write = heat_output__write_html },
	{},
};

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

int heat_output__write(struct heat_map *map, struct output *output)
{
	FILE *out = output__stream(output);
	int err;

	if (output__format(output) == FORMAT_SVG)
		err = heat_svg__write(map, out);
	else if (output__format(output) == FORMAT_HTML)
		err = heat_html__write(map, out);
	else
		err = heat_text__write(map, describe_terminal(output), out);
	return err ? log_error(err, "a total passes 2^63; draw a shorter time") : 0;
}

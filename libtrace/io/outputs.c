#include "libtrace/io/outputs.h"

#include <errno.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"

void outputs__offer_formats(struct cli_option *row)
{
	static const char *names[FORMAT_COUNT];
	static char help[128];
	const struct writer *writers = ((const struct output_options *)row->dest)->writers;

	memset(names, 0, sizeof(names));
	help[0] = '\0';
	for (size_t i = 0; writers[i].format; i++) {
		const char *joint = writers[i + 1].format ? ", " : " or ";
		size_t used = strlen(help);

		names[i] = format_names[writers[i].format - FORMAT_TEXT];
		snprintf(help + used, sizeof(help) - used, "%s%s", i ? joint : "", names[i]);
	}
	row->words = names;
	row->help = *row->help ? row->help : help;
}

const char *outputs__set_format(const struct cli_option *row, const char *value)
{
	struct output_options *options = row->dest;
	int unused;

	/* One that another tool has is refused later, as its ending would be. */
	for (size_t i = 0; format_names[i]; i++) {
		if (strcmp(value, format_names[i]) == 0) {
			options->format = FORMAT_TEXT + i;
			return NULL;
		}
	}
	return cli__set_word(&(struct cli_option){ .words = row->words, .dest = &unused }, value);
}

static const struct writer *find_writer(const struct writer *writers, enum format format)
{
	for (; writers->format; writers++) {
		if (!format || writers->format == format)
			return writers;
	}
	return NULL;
}

static int choose_writer(const struct output_options *options, const char *path,
			 const struct writer **ret_writer)
{
	static const char *const foreign[] = { ".png", ".jpg", ".pdf" };
	enum format ending = format__of_ending(path);
	enum format format = options->paths.words.count > 1 ? ending ?: options->format
							    : options->format ?: ending;

	for (size_t i = 0; !options->format && i < ARRAY_SIZE(foreign); i++) {
		if (text__ends_with(path, foreign[i]))
			return cli__usage_error("%s files are not written; see --format in --help",
						foreign[i]);
	}
	*ret_writer = find_writer(options->writers, format);
	if (*ret_writer)
		return 0;
	return cli__usage_error("the %s format does not apply here; see --format in --help",
				format_names[format - FORMAT_TEXT]);
}

static int add(struct outputs *outputs, const struct output_options *options, const char *path)
{
	const struct writer *writer = NULL;
	OWNED(output) *output = NULL;
	int err = choose_writer(options, path, &writer)
			  ?: output__open(path, writer, options->keep, &output);

	if (err)
		return err;
	VEC_FOR_EACH(&outputs->all, other) {
		if (output__has_same_destination(*other, output))
			return cli__usage_error("-o %s leads where another -o does; give it once",
						path);
	}
	VEC_PUSH(&outputs->all, TAKE_PTR(output));
	return 0;
}

static int check_keep(const struct outputs *outputs)
{
	VEC_FOR_EACH(&outputs->all, output) {
		if (output__is_series(*output))
			return 0;
	}
	return cli__usage_error("--keep needs an -o with {time} in its name");
}

int outputs__open(const struct output_options *options, struct outputs **ret_outputs)
{
	OWNED(outputs) *outputs = MEM_NEW(struct outputs);
	int err = options->paths.words.count ? 0 : add(outputs, options, "-");

	VEC_FOR_EACH(&options->paths.words, path)
		err = err ?: add(outputs, options, *path);
	if (!err && options->keep)
		err = check_keep(outputs);
	if (!err)
		*ret_outputs = TAKE_PTR(outputs);
	return err;
}

void outputs__free(struct outputs *outputs)
{
	if (!outputs)
		return;
	VEC_FOR_EACH(&outputs->all, output)
		output__free(*output);
	VEC_DONE(&outputs->all);
	free(outputs);
}

struct output *outputs__find(const struct outputs *outputs, enum format format)
{
	VEC_FOR_EACH(&outputs->all, output) {
		if (output__format(*output) == format)
			return *output;
	}
	return NULL;
}

struct output *outputs__find_stdout(const struct outputs *outputs)
{
	VEC_FOR_EACH(&outputs->all, output) {
		if (output__is_stdout(*output))
			return *output;
	}
	return NULL;
}

/* The first failure other than a reader's leaving, or 0. */
static int first_fault(const struct outputs *outputs)
{
	VEC_FOR_EACH(&outputs->all, output) {
		if (output__failure(*output) && output__failure(*output) != -EPIPE)
			return output__failure(*output);
	}
	return 0;
}

static int failure_of_all(const struct outputs *outputs)
{
	VEC_FOR_EACH(&outputs->all, output) {
		if (!output__failure(*output))
			return 0;
	}
	return first_fault(outputs) ?: -EPIPE;
}

int outputs__write(struct outputs *outputs, const void *report)
{
	VEC_FOR_EACH(&outputs->all, output)
		output__write(*output, report);
	return failure_of_all(outputs);
}

int outputs__write_with(struct outputs *outputs, const struct writer *writers, const void *report)
{
	VEC_FOR_EACH(&outputs->all, output) {
		const struct writer *writer = find_writer(writers, output__format(*output));

		if (writer && !output__failure(*output))
			output__fail(*output, writer->write(*output, report));
	}
	return failure_of_all(outputs);
}

int outputs__flush(struct outputs *outputs)
{
	VEC_FOR_EACH(&outputs->all, output)
		output__flush(*output);
	return failure_of_all(outputs);
}

void outputs__begin_interval(struct outputs *outputs, uint64_t wall_ns, uint64_t interval_ns)
{
	VEC_FOR_EACH(&outputs->all, output)
		output__begin_interval(*output, wall_ns, interval_ns);
}

int outputs__commit(struct outputs *outputs)
{
	VEC_FOR_EACH(&outputs->all, output)
		output__commit(*output);
	return first_fault(outputs) ?: failure_of_all(outputs);
}

static void print_line(struct outputs *outputs, const char *line)
{
	VEC_FOR_EACH(&outputs->all, output) {
		if (output__format(*output) == FORMAT_TEXT)
			fprintf(output__stream(*output), "%s\n", line);
	}
}

void outputs__announce(struct outputs *outputs, const char *banner)
{
	if (!banner)
		return;

	OWNED_MEM char *line = mem__strdup(banner);
	const struct output *shown = outputs__find_stdout(outputs);

	text__make_printable(line);
	print_line(outputs, line);
	if (!shown || output__format(shown) != FORMAT_TEXT)
		log_note("%s", line);
}

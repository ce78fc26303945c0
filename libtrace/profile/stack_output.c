#include "libtrace/profile/stack_output.h"

#include <errno.h>

#include "libtrace/base/log.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/profile/flame_brief.h"
#include "libtrace/profile/flame_picture.h"
#include "libtrace/profile/flame_source.h"
#include "libtrace/profile/stack_folded.h"
#include "libtrace/profile/stack_json.h"
#include "libtrace/profile/stack_pprof.h"
#include "libtrace/profile/stack_text.h"

#define TOP_LINES 21
/* A node, and where the page lists it. */
#define BOX_BYTES (sizeof(struct flame_node) + 12)

static int write_text(struct output *output, const void *data)
{
	const struct stack_output *report = data;
	FILE *out = output__stream(output);
	char time[TIMESTAMP_SIZE];

	if (report->top && output__is_stdout(output)) {
		top_table__write_totals(report->top, report->top_choice, report->profile, out);
		fputc('\n', out);
		top_table__write(report->top, report->top_choice, TOP_LINES, SIZE_MAX, out);
		return 0;
	}
	if (report->timestamp)
		fprintf(out, "\n%s", timestamp__time_of_day(report->profile->end_ns, time));
	if (report->style->brief) {
		OWNED(flame_graph) *graph =
			flame_source__from_profile(report->profile, report->style);

		fputc('\n', out);
		flame_brief__write(graph, output);
	} else {
		stack_text__write(report->profile, report->style, out);
	}
	return 0;
}

static int write_folded(struct output *output, const void *data)
{
	const struct stack_output *report = data;

	stack_folded__write(report->profile, report->style, output__stream(output));
	return 0;
}

static int write_json(struct output *output, const void *data)
{
	const struct stack_output *report = data;

	stack_json__write(report->profile, report->style, output__stream(output));
	return 0;
}

static int write_pprof(struct output *output, const void *data)
{
	const struct stack_output *report = data;

	if (stack_pprof__write(report->profile, output__stream(output)))
		return log_errno(-ENOMEM, "cannot compress the profile");
	return 0;
}

static int write_svg(struct output *output, const void *data)
{
	const struct stack_output *report = data;
	OWNED(flame_graph) *graph = flame_source__from_profile(report->profile, report->style);

	flame_svg__write(graph, output__stream(output));
	return 0;
}

static int write_html(struct output *output, const void *data)
{
	const struct stack_output *report = data;
	OWNED(flame_graph) *graph = flame_source__from_profile(report->profile, report->style);

	flame_html__write(graph, output__stream(output));
	return 0;
}

const struct writer stack_writers[] = {
	{ .format = FORMAT_TEXT, .write = write_text },
	{ .format = FORMAT_FOLDED, .write = write_folded },
	{ .format = FORMAT_JSON, .write = write_json },
	{ .format = FORMAT_PPROF, .write = write_pprof },
	{ .format = FORMAT_SVG, .write = write_svg },
	{ .format = FORMAT_HTML, .write = write_html },
	{},
};

static const struct stack_format formats[] = {
	[FORMAT_TEXT] = { .per_frame = 3,
			  .line_bytes = 64,
			  .field_bytes = 32,
			  .repeats_names = true },
	[FORMAT_FOLDED] = { .per_frame = 3,
			    .line_bytes = 64,
			    .field_bytes = 1,
			    .repeats_names = true },
	[FORMAT_JSON] = { .per_frame = 3,
			  .line_bytes = 320,
			  .field_bytes = 64,
			  .repeats_names = true },
	[FORMAT_PPROF] = { .is_document = true, .per_frame = 3 },
	/* Whether a box is wide enough to be drawn is known only at the end. */
	[FORMAT_SVG] = { .is_document = true,
			 .per_box = BOX_BYTES,
			 .box_bytes = 128,
			 .repeats_names = true },
	[FORMAT_HTML] = { .is_document = true, .per_box = BOX_BYTES, .box_bytes = 8 },
};

const struct stack_format *stack_format__of(const struct output *output)
{
	return &formats[output__format(output)];
}

bool stack_style__has_view(const struct stack_style *style)
{
	return style->brief || style->pids || stack_filter__is_set(&style->filter);
}

int stack_output__check_style(const struct outputs *outputs, const struct stack_style *style)
{
	if (style->brief && !outputs__find(outputs, FORMAT_TEXT))
		return cli__usage_error("--brief is a form of text, and no output is text; "
					"give -o - beside -o FILE");
	return 0;
}

static bool all_have_headings(const struct outputs *outputs, const struct stack_style *style)
{
	VEC_FOR_EACH(&outputs->all, output) {
		enum format format = output__format(*output);

		if (format != FORMAT_SVG && format != FORMAT_HTML &&
		    !(format == FORMAT_TEXT && style->brief))
			return false;
	}
	return true;
}

int stack_output__write(struct outputs *outputs, struct stack_output report)
{
	struct stack_profile profile = *report.profile;
	OWNED_MEM char *shares = stack_filter__is_set(&report.style->filter)
					 ? stack_filter__apply(&profile, report.style)
					 : NULL;

	profile.dropped_shares = shares;
	report.profile = &profile;

	int err = outputs__write(outputs, &report) ?: outputs__flush(outputs);

	free((void *)profile.kept);
	if (!err && shares && !all_have_headings(outputs, report.style))
		log_warn("dropped %s", shares);
	return err;
}

int stack_output__check_intervals(const struct outputs *outputs, bool may_gather_in_file)
{
	VEC_FOR_EACH(&outputs->all, output) {
		if (stack_format__of(*output)->is_document && !output__is_series(*output))
			return cli__usage_error("this format holds a single report; with -i, put "
						"{time} in the name given to -o");
		if (!may_gather_in_file && output__replaced_path(*output))
			return cli__usage_error(
				"%s is written only at the end; with -i, put {time} "
				"in its name, or write JSON to FILE.jsonl",
				output__name(*output));
	}
	return 0;
}

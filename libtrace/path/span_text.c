#include <inttypes.h>
#include <stdarg.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/quantity.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/path/cause_words.h"
#include "libtrace/path/span_output.h"

#define INDENT "                 "

PRINTF_LIKE(2) static void print_line(FILE *out, const char *format, ...)
{
	char line[1024];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	text__make_printable(line);
	fprintf(out, "%s\n", line);
}

/* Frees the list. */
static void print_causes(FILE *out, struct cause_list list)
{
	VEC_FOR_EACH(&list.lines, words) {
		struct quantity time = quantity__duration((double)words->ns);
		double percent = 100.0 * (double)words->ns / (double)list.total_ns;

		if (words->state)
			print_line(out, "%10s %3.0f%%  %-16s %-*s%s", time.text, percent,
				   words->who, *words->stack ? 10 : 0, words->state, words->stack);
		else
			print_line(out, "%10s %3.0f%%  the rest", time.text, percent);
		VEC_FOR_EACH(&words->notes, note)
			print_line(out, INDENT "%s", *note);
	}
	cause_list__done(&list);
}

static void print_span(FILE *out, const struct span *span, bool is_command)
{
	const struct trigger *trigger = &span->trigger;
	OWNED_MEM char *title = span__describe(span);
	char time[TIMESTAMP_SIZE], more[64] = "";

	if (span->stands_for > 1)
		snprintf(more, sizeof(more), ", a sample of %" PRIu64, span->stands_for);
	fputc('\n', out);
	print_line(out, "%s.%03u  %s  %s%s%s", timestamp__time_of_day(span->wall_end_ns, time),
		   (unsigned int)(span->wall_end_ns % NSEC_PER_SEC / NSEC_PER_MSEC), title,
		   quantity__duration((double)trigger__ns(trigger)).text,
		   trigger->is_open	 ? " and still open"
		   : trigger->is_aborted ? ", then aborted"
					 : "",
		   more);
	print_causes(out, cause_list__of_span(span, is_command));
}

char *span_summary__describe(const struct span_summary *summary)
{
	OWNED_MEM char *open = mem__printf(" (%" PRIu64 " still open)", summary->open);

	return mem__printf("%" PRIu64 " of %" PRIu64 " %s took %s or more%s", summary->slow,
			   summary->seen, summary->noun,
			   quantity__duration((double)summary->slower_ns).text,
			   summary->open ? open : "");
}

static void print_summary(FILE *out, const struct span_summary *summary)
{
	struct cause_list list = cause_list__of(&summary->causes, SUMMARY_CAUSES, false);
	OWNED_MEM char *count = span_summary__describe(summary);

	fprintf(out, "\n%s.", count);
	if (summary->dropped && summary->slow)
		fprintf(out, " Of their time, dropped %s.", summary->dropped);
	if (list.lines.count)
		fprintf(out, " %s by cause", summary->dropped ? "The rest" : "Their time");
	if (list.lines.count && summary->explained < summary->slow)
		fprintf(out, ", estimated from %" PRIu64, summary->explained);
	fputs(list.lines.count ? ":\n" : "\n", out);
	print_causes(out, list);
}

int span_text__write(struct output *output, const void *data)
{
	const struct span_report *report = data;

	if (report->span && (report->is_command || !report->is_brief))
		print_span(output__stream(output), report->span, report->is_command);
	else if (!report->span && !report->is_command)
		print_summary(output__stream(output), report->summary);
	return 0;
}

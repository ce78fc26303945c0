#include <inttypes.h>
#include <stdarg.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/quantity.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/path/ranking.h"
#include "libtrace/path/span_output.h"

#define SPAN_CAUSES 4
#define SUMMARY_CAUSES 10
/* A cause with less than this share goes under "the rest". */
#define MIN_PERCENT 3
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

static char *name_process(const char *comm, uint32_t tgid)
{
	return tgid ? mem__printf("%s/%u", comm, tgid) : mem__strdup(*comm ? comm : "-");
}

static void print_other_party(FILE *out, const struct cause *cause)
{
	const char *peer = cause->heaviest.peer;
	OWNED_MEM char *other =
		cause->other_comm ? name_process(cause->other_comm, cause->other_tgid) : NULL;

	if (cause->heaviest.state == PIECE_RUNNABLE && 10 * cause->other_ns < cause->total.ns)
		return;
	if (other && cause->heaviest.state == PIECE_RUNNABLE)
		print_line(out, INDENT "%s had the CPU for %s of it", other,
			   quantity__duration((double)cause->other_ns).text);
	else if (*peer)
		print_line(out, INDENT "waited for %s%s%s", peer, other ? ", which is " : "",
			   other ?: "");
	else if (other)
		print_line(out, INDENT "woken by %s, which is not followed", other);
}

static void print_cause(FILE *out, const struct cause *cause, uint64_t total_ns)
{
	const struct share_key *key = &cause->heaviest;
	const struct share *total = &cause->total;
	OWNED_MEM char *who = name_process(key->comm, cause->has_several_processes ? 0 : key->tgid);
	OWNED_MEM char *stack = stack__in_brief(cause->stack, cause->skipped);

	print_line(out, "%10s %3.0f%%  %-16s %-*s%s", quantity__duration((double)total->ns).text,
		   100.0 * (double)total->ns / (double)total_ns, who, *stack ? 10 : 0,
		   piece_state__name(key->state), stack);
	print_other_party(out, cause);
	if (total->chain && *total->chain)
		print_line(out, INDENT "%s", total->chain);
	if (2 * total->queued_ns > total->ns && key->state != PIECE_QUEUED)
		print_line(out, INDENT "while the request was queued in a socket");
	for (const struct doubt_words *words = doubt_words; words->doubt; words++) {
		if (total->doubts & words->doubt && 10 * total->doubted_ns > total->ns)
			print_line(out, INDENT "in doubt: %s", words->explanation);
	}
}

static void print_causes(FILE *out, const struct causes *causes, size_t limit, bool by_process)
{
	struct ranking ranking = causes__rank(causes, limit, by_process);
	uint64_t total_ns = ranking.total_ns, rest_ns = total_ns;

	VEC_FOR_EACH(&ranking.causes, cause) {
		if (!total_ns ||
		    (rest_ns < total_ns && 100 * cause->total.ns < MIN_PERCENT * total_ns))
			break;
		print_cause(out, cause, total_ns);
		rest_ns -= cause->total.ns;
	}
	if (rest_ns && 100 * rest_ns >= total_ns)
		print_line(out, "%10s %3.0f%%  the rest", quantity__duration((double)rest_ns).text,
			   100.0 * (double)rest_ns / (double)total_ns);
	VEC_DONE(&ranking.causes);
}

static void print_span(FILE *out, const struct span *span, bool is_command)
{
	const struct trigger *trigger = &span->trigger;
	const struct label *service = labels__find(&span->labels, "service");
	struct causes causes = CAUSES_EMPTY;
	char time[TIMESTAMP_SIZE], more[64] = "";

	if (span->stands_for > 1)
		snprintf(more, sizeof(more), ", a sample of %" PRIu64, span->stands_for);
	fputc('\n', out);
	print_line(out, "%s.%03u  %s%s%.200s  %s%s%s",
		   timestamp__time_of_day(span->wall_end_ns, time),
		   (unsigned int)(span->wall_end_ns % NSEC_PER_SEC / NSEC_PER_MSEC),
		   service ? service->value : "", service ? "  " : "", span->title,
		   quantity__duration((double)trigger__ns(trigger)).text,
		   trigger->is_open	 ? " and still open"
		   : trigger->is_aborted ? ", then aborted"
					 : "",
		   more);
	causes__add(&causes, span, trigger__ns(trigger));
	print_causes(out, &causes, is_command ? SUMMARY_CAUSES : SPAN_CAUSES, !is_command);
	causes__done(&causes);
}

static void print_summary(FILE *out, const struct span_summary *summary)
{
	fprintf(out, "\n%" PRIu64 " of %" PRIu64 " %s took %s or more", summary->slow,
		summary->seen, summary->noun, quantity__duration((double)summary->slower_ns).text);
	if (summary->open)
		fprintf(out, " (%" PRIu64 " still open)", summary->open);
	if (summary->explained < summary->slow)
		fprintf(out, ". Their time by cause, estimated from %" PRIu64 ":\n",
			summary->explained);
	else
		fputs(summary->slow ? ". Their time by cause:\n" : ".\n", out);
	print_causes(out, &summary->causes, SUMMARY_CAUSES, false);
}

int span_text__write(struct output *output, const void *data)
{
	const struct span_report *report = data;

	if (report->span)
		print_span(output__stream(output), report->span, report->is_command);
	else if (!report->is_command)
		print_summary(output__stream(output), report->summary);
	return 0;
}

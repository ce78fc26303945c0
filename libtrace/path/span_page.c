/* One page of the slowest spans, and of the summary. viewer/slow.js describes its data. */
#include <errno.h>
#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/io/page.h"
#include "libtrace/io/quantity.h"
#include "libtrace/io/time_axis.h"
#include "libtrace/path/span_output.h"
#include "libtrace/path/span_page_data.h"

#define MAX_SPANS 1000
#define MAX_BYTES (8 << 20)
#define MAX_PIECES 3000
#define MAX_SPAN_BYTES (2 << 20)

static int render(struct paged_span *paged, const struct span_report *report, uint64_t number)
{
	for (size_t limit = MAX_PIECES;; limit /= 2) {
		FILE *out = open_memstream(&paged->json, &paged->size);

		if (out)
			span_page_data__write_span(&JSON_TO(out), report->span, number, limit,
						   report->is_command);
		if (!out || ferror(out) | fclose(out)) {
			free(paged->json);
			return log_errno(-ENOMEM, "cannot keep a span for the page");
		}
		if (paged->size <= MAX_SPAN_BYTES || !limit)
			return 0;
		free(paged->json);
		paged->json = NULL;
	}
}

static void drop_quickest(struct span_page *page)
{
	struct paged_span *quickest = page->spans.items;

	VEC_FOR_EACH(&page->spans, paged)
		quickest = paged->ns < quickest->ns ? paged : quickest;
	page->left_out_up_to_ns = quickest->ns;
	page->bytes -= quickest->size;
	free(quickest->json);
	*quickest = page->spans.items[--page->spans.count];
}

static int keep(struct span_page *page, const struct span_report *report)
{
	struct paged_span paged = { .ns = trigger__ns(&report->span->trigger) };

	page->offered++;
	if (page->left_out_up_to_ns && paged.ns <= page->left_out_up_to_ns)
		return 0;

	int err = render(&paged, report, page->offered);

	if (err)
		return err;
	VEC_PUSH(&page->spans, paged);
	page->bytes += paged.size;
	while (page->spans.count > MAX_SPANS || (page->bytes > MAX_BYTES && page->spans.count > 1))
		drop_quickest(page);
	return 0;
}

/* Frees the text. */
static void write_remark(struct json *json, char *text)
{
	json__string(json, NULL, text);
	free(text);
}

/* Whatever keeps the list from being whole. */
static void write_remarks(struct json *json, const struct output *output,
			  const struct span_report *report)
{
	const struct span_page *page = output__state(output);
	const struct span_summary *summary = report->summary;

	json__begin_array(json, "remarks");
	if (summary->explained < summary->slow)
		write_remark(json,
			     mem__printf("only %" PRIu64 " of the slow %s were explained, the "
					 "worst and a sample, so totals by cause are estimates",
					 summary->explained, summary->noun));
	if (summary->dropped)
		write_remark(json, mem__printf("of the slow %s' time, dropped %s", summary->noun,
					       summary->dropped));
	if (page->spans.count < page->offered) {
		char *text =
			mem__printf("has only the slowest %zu of %" PRIu64
				    " spans; the others took %s or less, and are in the totals",
				    page->spans.count, page->offered,
				    quantity__duration((double)page->left_out_up_to_ns).text);

		log_warn("%s %s", output__name(output), text);
		write_remark(json, mem__printf("the list %s", text));
		free(text);
	}
	if (summary->unlisted)
		json__string(json, NULL, summary->unlisted);
	json__end_array(json);
}

static void write_facts(struct json *json, const struct span_report *report)
{
	const struct stack_profile *profile = report->stacks->profile;
	OWNED_MEM char *time = time_axis__describe_span(profile->start_ns, profile->end_ns);
	OWNED_MEM char *count = span_summary__describe(report->summary);

	json__begin_array(json, "facts");
	page__pair(json, "host", profile->host);
	page__pair(json, "command", profile->command_line);
	page__pair(json, "time", time);
	if (!report->is_command)
		page__pair(json, "slow", count);
	json__end_array(json);
}

static void write_page(struct output *output, const struct span_report *report)
{
	const struct span_page *page = output__state(output);
	OWNED_MEM char *title = report->is_command ? mem__strdup("A command's critical path")
						   : mem__printf("Slow %s", report->summary->noun);
	FILE *out = output__stream(output);

	page__begin(out, PAGE_SLOW_SPANS, title);

	struct json json = page__begin_data(out);

	json__string(&json, "title", title);
	json__bool(&json, "isCommand", report->is_command);
	write_facts(&json, report);
	write_remarks(&json, output, report);
	json__string(&json, "causesTitle",
		     report->summary->dropped ? "The rest by cause" : "Their time by cause");
	span_page_data__write_causes(
		&json, cause_list__of(&report->summary->causes, SUMMARY_CAUSES, false));
	json__begin_array(&json, "spans");
	VEC_FOR_EACH(&page->spans, paged)
		fprintf(out, "%s\n%s", paged == page->spans.items ? "" : ",", paged->json);
	json__end_array(&json);
	page__end(&json, PAGE_SLOW_SPANS);
}

int span_page__write(struct output *output, const void *data)
{
	const struct span_report *report = data;

	if (!report->span)
		write_page(output, report);
	else if (report->span->stands_for) /* else it is open, and will come again */
		return keep(output__state(output), report);
	return 0;
}

void span_page__done(void *state)
{
	struct span_page *page = state;

	VEC_FOR_EACH(&page->spans, paged)
		free(paged->json);
	VEC_DONE(&page->spans);
}

/* BCC's text, in the order of suspicion. The other formats are every stack tool's, with a label. */
#include <inttypes.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/io/timestamp.h"
#include "libtrace/leak/leak_report.h"
#include "libtrace/profile/stack_fields.h"

struct writer_state {
	const struct leak_report *report;
};

struct entry {
	size_t sample;
	uint64_t bytes;
	const struct finding *finding;
	double rank;
};

void leak_output__prepare(const struct leak_report *report, const struct outputs *outputs)
{
	VEC_FOR_EACH(&outputs->all, output)
		((struct writer_state *)output__state(*output))->report = report;
}

static const struct leak_report *report_of(const struct output *output)
{
	return ((const struct writer_state *)output__state(output))->report;
}

/* NULL for what was lost. */
static const struct finding *finding_of(const struct leak_report *report,
					const struct sample *sample)
{
	return sample->tag ? table__value(&report->findings, sample->tag - 1) : NULL;
}

static uint64_t count_blocks(const struct finding *finding)
{
	return amount__counted(finding->holding.blocks, finding->counted);
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	return COMPARE(a->rank, b->rank) ?: COMPARE(a->bytes, b->bytes);
}

static void write_heading(const struct leak_report *report, const struct stack_profile *profile,
			  FILE *out)
{
	char time[TIMESTAMP_SIZE];

	fprintf(out, "[%s] Top %" PRId64 " stacks %s:\n",
		timestamp__time_of_day(profile->end_ns, time), report->options->top,
		report->view == VIEW_CALLS ? "with outstanding allocations"
					   : "that grew the resident set");
	if (report->view == VIEW_RESIDENT)
		fputs("\tThese first touched the pages that are still held. That is often who keeps "
		      "the memory,\n\tbut a small leak can hide in pages that other code touched "
		      "first and then freed.\n",
		      out);
}

static void write_frame(const struct frame *frame, FILE *out)
{
	OWNED_MEM char *offset =
		frame->kind == FRAME_MARKER || frame->kind == FRAME_INTERPRETED ||
				(frame->unnamed && text__ends_with(frame->name, "]"))
			? NULL
			: mem__printf("+0x%" PRIx64, frame->offset);
	OWNED_MEM char *source =
		frame->file ? mem__printf(" (%s:%u)", frame->file, frame->line) : NULL;
	OWNED_MEM char *module = frame->module ? mem__printf(" [%s]", frame->module->name) : NULL;
	OWNED_MEM char *line =
		mem__printf("%s%s%s%s", frame->name, offset ?: "", source ?: "", module ?: "");

	text__make_printable(line);
	fprintf(out, "\t\t%s\n", line);
}

static void write_stack(const struct sample *sample, FILE *out)
{
	const struct task_stacks *task = sample->tasks;
	const struct stack *stack = task->user ?: task->kernel;
	const struct label *service =
		sample->labels ? labels__find(sample->labels, "service") : NULL;
	OWNED_MEM char *owner = mem__printf("%s (%u)%s%s", task->comm, task->tgid,
					    service ? " in " : "", service ? service->value : "");

	for (uint32_t i = 0; stack && i < stack->count; i++)
		write_frame(stack->frames[i], out);
	if (stack && stack->truncated)
		fputs("\t\t" STACK_TRUNCATED_NAME "\n", out);
	text__make_printable(owner);
	if (!task_stacks__is_marker(task))
		fprintf(out, "\t\t- %s\n", owner);
}

static void write_blocks(const struct leak_report *report, const struct finding *finding, FILE *out)
{
	VEC_FOR_EACH(&report->list, held) {
		struct holder holder = holder__of(&report->stacks->capture->tally.store, held);

		if (table__find(&report->findings, &holder) == finding &&
		    (finding->counted == COUNTED_ALL ||
		     census_log__is_old(&report->logs[report->view], &held->block)))
			fprintf(out, "\taddr = %" PRIx64 " size = %" PRIu64 "\n",
				(uint64_t)held->key.address, (uint64_t)held->block.size);
	}
}

static void write_entry(const struct leak_report *report, const struct stack_profile *profile,
			const struct entry *entry, FILE *out)
{
	struct sample sample = stack_profile__sample(profile, entry->sample);

	write_blocks(report, entry->finding, out);
	fprintf(out, "\t%" PRIu64 " bytes in %" PRIu64 " %s from stack", entry->bytes,
		count_blocks(entry->finding),
		report->view == VIEW_CALLS ? "allocations" : "faults");
	if (entry->finding->growth > 0)
		fprintf(out, ", growing by %.0f bytes/s", entry->finding->growth);
	fputc('\n', out);
	write_stack(&sample, out);
}

static int write_text(struct output *output, const void *data)
{
	const struct stack_profile *profile = ((const struct stack_output *)data)->profile;
	const struct leak_report *report = report_of(output);
	enum leak_order order = report->options->order;
	OWNED_VEC VEC(struct entry) entries = {};
	FILE *out = output__stream(output);

	for (size_t i = 0; i < profile->count; i++) {
		struct sample sample = stack_profile__sample(profile, i);
		const struct finding *finding = finding_of(report, &sample);

		if (finding)
			VEC_PUSH(&entries,
				 (struct entry){ i, sample.weight, finding,
						 order == ORDER_BY_GROWTH ? finding->growth
						 : order == ORDER_BY_COUNT
							 ? (double)count_blocks(finding)
							 : 0 });
	}
	VEC_SORT(&entries, compare_entries);
	write_heading(report, profile, out);
	if (report->bytes_in_flight)
		fprintf(out, "\tLeft out as young or short-lived: %" PRIu64 " bytes\n",
			report->bytes_in_flight);
	if (profile->lost)
		fprintf(out, "\t[lost]: %" PRIu64 " bytes\n", profile->lost);
	for (size_t i = entries.count - MIN(entries.count, (size_t)report->options->top);
	     i < entries.count; i++)
		write_entry(report, profile, &entries.items[i], out);
	return 0;
}

static int write_plainly(struct output *output, const void *data)
{
	const struct writer *writer = stack_writers;

	while (writer->format != output__format(output))
		writer++;
	return writer->write(output, data);
}

static int write_text_or_brief(struct output *output, const void *data)
{
	const struct stack_output *report = data;

	return report->style->brief ? write_plainly(output, data) : write_text(output, data);
}

struct trends {
	const struct leak_report *report;
	const struct stack_profile *profile;
	struct pool labels;
};

static struct sample label_with_trend(void *context, size_t index)
{
	struct trends *trends = context;
	struct sample sample = stack_profile__sample(trends->profile, index);
	const struct finding *finding = finding_of(trends->report, &sample);
	struct labels labels = {};

	if (!finding)
		return sample;
	if (sample.labels)
		labels = *sample.labels;
	labels__add(&labels, &trends->labels, "trend", finding->growth > 0 ? "growing" : "held");
	sample.labels = pool__intern(&trends->labels, &labels, sizeof(labels));
	return sample;
}

static int write_with_trends(struct output *output, const void *data)
{
	struct stack_output labelled = *(const struct stack_output *)data;
	struct stack_profile profile = *labelled.profile;
	struct trends trends = { .report = report_of(output), .profile = labelled.profile };

	profile.source = (struct sample_source){ label_with_trend, &trends };
	profile.kept = NULL;
	labelled.profile = &profile;

	int err = write_plainly(output, &labelled);

	pool__done(&trends.labels);
	return err;
}

#define WRITER(format_, write_)                                                                    \
	{                                                                                          \
		.format = (format_), .write = (write_), .state_size = sizeof(struct writer_state)  \
	}

const struct writer leak_writers[] = {
	WRITER(FORMAT_TEXT, write_text_or_brief),
	WRITER(FORMAT_FOLDED, write_plainly),
	WRITER(FORMAT_JSON, write_with_trends),
	WRITER(FORMAT_PPROF, write_with_trends),
	WRITER(FORMAT_SVG, write_plainly),
	WRITER(FORMAT_HTML, write_plainly),
	{},
};

#include "libtrace/stacks/report.h"

#include <inttypes.h>
#include <malloc.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/loss.h"
#include "libtrace/sys/host.h"
#include "libtrace/sys/memory_budget.h"

/* A report of this size is made however short memory is. */
#define SMALL_REPORT_BYTES (512 << 10)
#define MAX_UNWATCHED_BYTES (16 << 20)

static struct task_stacks name_task(struct stack_capture *capture, const struct tally_task *task)
{
	return (struct task_stacks){
		.comm = task->comm,
		.tgid = task->tgid,
		.tid = task->tid,
		.kernel = naming__stack(capture->naming, task->kernel),
		.user = naming__stack(capture->naming, task->user),
	};
}

static struct stack_record name_record(struct stack_capture *capture, enum stack_layout layout,
				       size_t index)
{
	const struct tally_key *key = table__key(&capture->tally.records, index);
	struct stack_record record = {
		.task = name_task(capture, &key->task),
		.weight = *(uint64_t *)table__value(&capture->tally.records, index),
		.tag = key->tag,
	};

	if (stack_layout__has_waker(layout)) {
		record.waker = name_task(capture, &key->waker);
		if (capture->hooks.amend)
			capture->hooks.amend(capture->hooks.context, &record.waker);
	}
	return record;
}

static const char *own_command_line(void)
{
	static char line[1024];
	OWNED_FILE FILE *file = fopen("/proc/self/cmdline", "re");
	size_t size = file ? fread(line, 1, sizeof(line) - 1, file) : 0;

	for (size_t i = 0; i + 1 < size; i++) {
		if (!line[i])
			line[i] = ' ';
	}
	return line;
}

static void fill_heading(const struct stack_capture *capture, struct stack_profile *profile)
{
	struct session_window window = session__window(capture->session);

	profile->tool = program_invocation_short_name;
	profile->host = host__name();
	profile->command_line = own_command_line();
	profile->start_ns = window.start_ns;
	profile->end_ns = window.end_ns;
}

/* Since the last report. */
static uint64_t kernel_loss(const struct stack_report *report, enum loss_kind kind)
{
	return report->capture->loss[kind] - report->reported_loss[kind];
}

static void name_raw_stack(void *naming, const void *raw)
{
	naming__stack(naming, raw);
}

/* The named stacks take the memory of the raw ones, of which only the addresses are used after. */
static void trade_raw_stacks(struct stack_capture *capture)
{
	struct tally *tally = &capture->tally;

	if (tally->stacks.bytes < SMALL_REPORT_BYTES)
		return;
	/* An array that is mapped by itself grows without being copied. */
	mallopt(M_MMAP_THRESHOLD, SMALL_REPORT_BYTES);
	table__done(&tally->by_id);
	pool__drain(&tally->stacks, name_raw_stack, capture->naming);
	malloc_trim(0);
}

static size_t cost_of(struct report_cost *cost, const struct tally_key *key,
		      const struct stack_record *record)
{
	const struct stack *halves[] = { record->task.user, record->task.kernel, record->waker.user,
					 record->waker.kernel };
	size_t frames = 2, name_bytes = 0;

	for (size_t i = 0; i < ARRAY_SIZE(halves); i++) {
		frames += halves[i] ? halves[i]->count : 0;
		for (uint32_t j = 0; cost->name_copies && halves[i] && j < halves[i]->count; j++)
			name_bytes += strlen(halves[i]->frames[j]->name);
	}
	return report_cost__add(cost, key, frames, name_bytes);
}

/* What was set aside was an estimate, and others may have taken it. Returns how many fit. */
static size_t name_records(struct stack_report *report, struct stack_record *records)
{
	struct tally *tally = &report->capture->tally;
	int64_t credit = SMALL_REPORT_BYTES;

	report_cost__done(&tally->cost);
	memory_budget__forget_promises();
	memory_budget__promise(tally->words.count * FRAME_FORMAT_BYTES);
	TABLE_FOR_EACH(&tally->records, index) {
		if (credit <= 0 && index >= report->named_records) {
			credit =
				memory_budget__spare(MAX_UNWATCHED_BYTES) + MEMORY_MARGIN_BYTES / 2;
			if (credit < SMALL_REPORT_BYTES / 4)
				return index;
			credit = MIN(credit, MAX_UNWATCHED_BYTES) / 4;
		}
		records[index] = name_record(report->capture, report->kind.layout, index);

		size_t bytes =
			cost_of(&tally->cost, table__key(&tally->records, index), &records[index]);

		memory_budget__promise(bytes);
		credit -= (int64_t)bytes;
	}
	return tally->records.count;
}

static void fill_profile(struct stack_report *report, struct stack_profile *profile)
{
	struct tally *tally = &report->capture->tally;
	struct stack_record *records = mem__alloc(tally->records.count + 1, sizeof(*records));

	profile->records = records;
	profile->count = name_records(report, records);
	tally__cut(tally, profile->count);
	report->named_records = profile->count;
	profile->truncated = 0;
	for (size_t i = 0; i < profile->count; i++) {
		if (task_stacks__is_truncated(&records[i].task) ||
		    task_stacks__is_truncated(&records[i].waker))
			profile->truncated += records[i].weight;
	}
	profile->sampled = kernel_loss(report, LOSS_SAMPLED);
	profile->lost =
		kernel_loss(report, LOSS_WEIGHT) + tally->overflow.stacks + tally->overflow.records;
	if (profile->lost)
		records[profile->count++] =
			(struct stack_record){ .task.comm = "[lost]", .weight = profile->lost };
	fill_heading(report->capture, profile);
	if (report->top)
		top_table__update(report->top, profile);
}

int stack_report__update_top(struct stack_report *report)
{
	struct stack_profile profile = report->kind;
	int err = stack_capture__collect(report->capture);

	if (err)
		return err;
	fill_profile(report, &profile);
	free((void *)profile.records);
	return 0;
}

static char *explain_loss(const struct stack_report *report)
{
	const struct tally_overflow *overflow = &report->capture->tally.overflow;

	if (kernel_loss(report, LOSS_WEIGHT) > MAX(overflow->stacks, overflow->records))
		return mem__strdup("stacks came faster than they could be read; narrow the target");
	if (report->capture->tally.allowance.has_refused)
		return mem__printf("%s could spare no memory for more stacks; run the tool where "
				   "there is more, or narrow the target",
				   memory_budget__tightest());
	return mem__strdup(overflow->stacks > overflow->records ? "raise --stack-storage-size"
								: "raise --hash-storage-size");
}

static void warn_of_loss(struct stack_report *report, const struct stack_profile *profile)
{
	OWNED_MEM char *remedy = profile->lost ? explain_loss(report) : NULL;

	if (remedy)
		log_warn("%.3g%% of the total found no room and is shown as [lost]; %s",
			 100.0 * (double)profile->lost / (double)report->capture->reported_weight,
			 remedy);
	if (kernel_loss(report, LOSS_SKIPPED))
		log_warn("%" PRIu64
			 " events were lost: the kernel skips a probe that interrupts another",
			 kernel_loss(report, LOSS_SKIPPED));
	memcpy(report->reported_loss, report->capture->loss, sizeof(report->reported_loss));
}

static void add_up(struct stack_capture *capture, const struct stack_profile *profile)
{
	capture->reported_weight = 0;
	for (size_t i = 0; i < profile->count; i++) {
		const struct stack_record *record = &profile->records[i];
		struct task_stacks tasks[] = { record->task, record->waker };

		capture->reported_weight += record->weight;
		stack_summary__add(&capture->summary, tasks,
				   profile->lost && i + 1 == profile->count ? 0 : 2,
				   record->weight);
	}
}

static int write_profile(struct stack_report *report, const struct stack_profile *profile)
{
	struct stack_capture *capture = report->capture;
	struct outputs *outputs = session__outputs(capture->session);
	struct stack_style style = capture->options->style;
	struct stack_output output = { profile, &style,
				       session__options(capture->session)->schedule.timestamp,
				       report->top, report->top_choice };

	style.delimited &= capture->options->halves == STACKS_BOTH;
	return outputs__write(outputs, &output) ?: outputs__flush(outputs);
}

int stack_report__write(struct stack_report *report)
{
	struct stack_capture *capture = report->capture;
	struct stack_profile profile = report->kind;
	bool is_last = session__is_last_report(capture->session);
	int err = is_last ? stack_capture__finish(capture) : stack_capture__collect(capture);

	if (err)
		return err;
	if (is_last)
		trade_raw_stacks(capture);
	/* Those at the end may have to go. The top table knows records by their places. */
	if (!report->top && !memory_budget__allows(capture->tally.allowance.charged))
		tally__sort(&capture->tally);
	fill_profile(report, &profile);
	add_up(capture, &profile);
	err = write_profile(report, &profile);
	if (!err)
		warn_of_loss(report, &profile);
	free((void *)profile.records);
	tally__reset(&capture->tally);
	report->named_records = 0;
	/* A command may run on for long, and need the memory. */
	if (is_last)
		naming__free(TAKE_PTR(capture->naming));
	/* The limits see only what has gone back to the kernel. */
	malloc_trim(0);
	return err;
}

static int on_report(void *report)
{
	return stack_report__write(report);
}

static int check_intervals(const struct outputs *outputs)
{
	VEC_FOR_EACH(&outputs->all, output) {
		if (stack_format__of(*output)->is_document)
			return cli__usage_error("this format holds a single report; leave out -i");
	}
	return 0;
}

struct stack_report *stack_report__new(struct stack_capture *capture, struct stack_profile kind)
{
	static const struct part part = { .report = on_report, .free = free };
	struct outputs *outputs = session__outputs(capture->session);

	errno = session__options(capture->session)->schedule.interval_ns ? -check_intervals(outputs)
									 : 0;
	if (errno)
		return NULL;

	struct stack_report *report = MEM_NEW(struct stack_report);

	*report = (struct stack_report){ .capture = capture, .kind = kind };
	capture->tally.cost = report_cost__of(outputs);
	return session__own(capture->session, &part, report);
}

#include "libtrace/stacks/stack_report.h"

#include <inttypes.h>
#include <malloc.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/loss.h"
#include "libtrace/stacks/stack_summary.h"
#include "libtrace/stacks/wakers.h"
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
		wakers__label(capture->naming, &record.waker);
		if (!capture->config.kernel)
			record.waker.kernel = NULL;
	}
	return record;
}

static bool is_truncated(const struct task_stacks *task)
{
	return (task->user && task->user->truncated) || (task->kernel && task->kernel->truncated);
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
static uint64_t kernel_loss(const struct stack_capture *capture, enum loss_kind kind)
{
	return capture->loss[kind] - capture->reported_loss[kind];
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
		for (uint32_t j = 0; cost->copies && halves[i] && j < halves[i]->count; j++)
			name_bytes += strlen(halves[i]->frames[j]->name);
	}
	return report_cost__add(cost, key, frames, name_bytes);
}

/* What was set aside was an estimate, and others may have taken it. Returns how many fit. */
static size_t name_records(struct stack_capture *capture, enum stack_layout layout,
			   struct stack_record *records)
{
	struct tally *tally = &capture->tally;
	int64_t credit = SMALL_REPORT_BYTES;

	report_cost__done(&tally->cost);
	memory_budget__forget_promises();
	memory_budget__promise(tally->words.count * FRAME_FORMAT_BYTES);
	TABLE_FOR_EACH(&tally->records, index) {
		if (credit <= 0 && index >= capture->named_records) {
			credit =
				memory_budget__spare(MAX_UNWATCHED_BYTES) + MEMORY_MARGIN_BYTES / 2;
			if (credit < SMALL_REPORT_BYTES / 4)
				return index;
			credit = MIN(credit, MAX_UNWATCHED_BYTES) / 4;
		}
		records[index] = name_record(capture, layout, index);

		size_t bytes =
			cost_of(&tally->cost, table__key(&tally->records, index), &records[index]);

		memory_budget__promise(bytes);
		credit -= (int64_t)bytes;
	}
	return tally->records.count;
}

static void fill_profile(struct stack_capture *capture, struct stack_profile *profile)
{
	struct tally *tally = &capture->tally;
	struct stack_record *records = mem__alloc(tally->records.count + 1, sizeof(*records));

	profile->records = records;
	profile->count = name_records(capture, profile->layout, records);
	tally__cut(tally, profile->count);
	capture->named_records = profile->count;
	profile->truncated = 0;
	for (size_t i = 0; i < profile->count; i++) {
		if (is_truncated(&records[i].task) || is_truncated(&records[i].waker))
			profile->truncated += records[i].weight;
	}
	profile->sampled = kernel_loss(capture, LOSS_SAMPLED);
	profile->lost = kernel_loss(capture, LOSS_WEIGHT) + tally->overflow.stacks +
			tally->overflow.records;
	if (profile->lost)
		records[profile->count++] =
			(struct stack_record){ .task.comm = "[lost]", .weight = profile->lost };
	fill_heading(capture, profile);
}

int stack_report__build(struct stack_capture *capture, struct stack_profile *profile)
{
	int err = stack_capture__collect(capture);

	if (!err)
		fill_profile(capture, profile);
	return err;
}

static double percent_of_total(const struct stack_profile *profile, uint64_t weight)
{
	uint64_t total = 0;

	for (size_t i = 0; i < profile->count; i++)
		total += profile->records[i].weight;
	return total > weight ? 100.0 * (double)weight / (double)total : 100;
}

static char *explain_loss(const struct stack_capture *capture)
{
	const struct tally_overflow *overflow = &capture->tally.overflow;

	if (kernel_loss(capture, LOSS_WEIGHT) > MAX(overflow->stacks, overflow->records))
		return mem__strdup("stacks came faster than they could be read; narrow the target");
	if (capture->tally.allowance.has_refused)
		return mem__printf("%s could spare no memory for more stacks; run the tool where "
				   "there is more, or narrow the target",
				   memory_budget__tightest());
	return mem__strdup(overflow->stacks > overflow->records ? "raise --stack-storage-size"
								: "raise --hash-storage-size");
}

static void warn_of_loss(const struct stack_capture *capture, const struct stack_profile *profile)
{
	OWNED_MEM char *remedy = profile->lost ? explain_loss(capture) : NULL;

	if (remedy)
		log_warn("%.3g%% of the total found no room and is shown as [lost]; %s",
			 percent_of_total(profile, profile->lost), remedy);
	if (kernel_loss(capture, LOSS_THREAD_STATE))
		log_warn(
			"%" PRIu64
			" waits were lost, for want of room to follow more threads; narrow the target",
			kernel_loss(capture, LOSS_THREAD_STATE));
	if (kernel_loss(capture, LOSS_UNPAIRED))
		log_warn("%" PRIu64 " waits were lost, because the kernel did not report their end",
			 kernel_loss(capture, LOSS_UNPAIRED));
	if (kernel_loss(capture, LOSS_SKIPPED))
		log_warn("%" PRIu64
			 " events were lost: the kernel skips a probe that interrupts another",
			 kernel_loss(capture, LOSS_SKIPPED));
}

void stack_report__warn(struct stack_capture *capture, const struct stack_profile *profile)
{
	warn_of_loss(capture, profile);
	if (profile->sampled)
		log_warn(
			"waits under 1 ms were sampled to keep the cost low (%.3g%% of the total); --exact takes every one",
			percent_of_total(profile, profile->sampled));
	memcpy(capture->reported_loss, capture->loss, sizeof(capture->loss));
	if (session__is_last_report(capture->session))
		stack_summary__print(capture, profile);
}

int stack_report__print(struct stack_capture *capture, struct stack_profile kind)
{
	struct output *output = session__output(capture->session);
	struct stack_style style = capture->options->style;
	bool is_last = session__is_last_report(capture->session);
	int err = is_last ? stack_capture__finish(capture) : stack_capture__collect(capture);

	if (err)
		return err;
	if (is_last)
		trade_raw_stacks(capture);
	/* Those at the end may have to go. */
	if (!memory_budget__allows(capture->tally.allowance.charged))
		tally__sort(&capture->tally);
	capture->named_records = 0;
	fill_profile(capture, &kind);
	style.delimited &= capture->options->halves == STACKS_BOTH;
	err = stack_output__write(&kind, &style, output__format(output), output__stream(output))
		      ?: output__flush(output);
	if (!err)
		stack_report__warn(capture, &kind);
	free((void *)kind.records);
	tally__reset(&capture->tally);
	/* A command may run on for long, and need the memory. */
	if (is_last)
		naming__free(TAKE_PTR(capture->naming));
	/* The limits see only what has gone back to the kernel. */
	malloc_trim(0);
	return err;
}

int stack_report__run(struct stack_capture *capture, struct stack_profile kind, const char *banner)
{
	int err = session__start(capture->session, banner);

	if (err)
		return err;
	while (!err && (err = session__wait(capture->session)) > 0)
		err = stack_report__print(capture, kind);
	return session__finish(capture->session, err);
}

#include "libtrace/stacks/report.h"

#include <inttypes.h>
#include <malloc.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/loss.h"
#include "libtrace/profile/flame_graph.h"
#include "libtrace/stacks/eviction.h"
#include "libtrace/sys/host.h"
#include "libtrace/sys/memory_budget.h"

/* A report of this size is made however short memory is. */
#define SMALL_REPORT_BYTES (512 << 10)
#define MAX_UNWATCHED_BYTES (16 << 20)

static struct task_stacks name_task(struct naming *naming, const struct tally_task *task,
				    struct stack_room rooms[2])
{
	return (struct task_stacks){
		.comm = task->comm,
		.tgid = task->tgid,
		.tid = task->tid,
		.kernel = naming__stack_in(naming, task->kernel, &rooms[0]),
		.user = naming__stack_in(naming, task->user, &rooms[1]),
	};
}

static const struct labels *labels_of(struct stack_report *report, uint64_t service)
{
	const struct labels **known = table__find(&report->labels_by_service, &service);

	if (known)
		return *known;

	struct labels labels = session__labels(report->capture->session, service);

	known = table__insert(&report->labels_by_service, &service, NULL);
	return *known =
		       labels.count ? pool__intern(&report->labels, &labels, sizeof(labels)) : NULL;
}

/* A record is named afresh whenever it is wanted, so that no report holds a second copy of all. */
static struct sample name_record(void *context, size_t index)
{
	static const struct task_stacks lost = { .comm = "[lost]" };
	struct stack_report *report = context;
	struct stack_capture *capture = report->capture;
	struct record_in_hand *hand = &report->in_hand;

	if (index == capture->tally.records.count)
		return (struct sample){ labels_of(report, 0), report->lost, .hops = 1,
					.tasks = &lost };

	uint64_t weight = tally__record(&capture->tally, index, &hand->key);
	size_t hops = MIN(stack_layout__hops(report->kind.layout), 2);

	hand->tasks[0] = name_task(capture->naming, &hand->key.task, hand->rooms[0]);
	if (hops > 1) {
		hand->tasks[1] = name_task(capture->naming, &hand->key.peer, hand->rooms[1]);
		if (capture->hooks.amend)
			capture->hooks.amend(capture->hooks.context, &hand->tasks[1]);
	}
	return (struct sample){ .weight = weight,
				.labels = labels_of(report, hand->key.service),
				.tag = hand->key.tag,
				.hops = hops,
				.tasks = hand->tasks };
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

void stack_report__fill_heading(const struct session *session, struct stack_profile *profile)
{
	struct session_window window = session__window(session);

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

static size_t cost_of(struct report_cost *cost, const struct tally_key *key,
		      const struct sample *sample)
{
	size_t frames = 2, name_bytes = 0;

	for (size_t i = 0; sample->labels && i < sample->labels->count; i++, frames++)
		name_bytes += strlen(sample->labels->items[i].value);
	for (size_t i = 0; i < 2 * sample->hops; i++) {
		const struct task_stacks *task = &sample->tasks[i / 2];
		const struct stack *half = i % 2 ? task->kernel : task->user;

		frames += half ? half->count : 0;
		for (uint32_t j = 0; cost->name_copies && half && j < half->count; j++)
			name_bytes += strlen(half->frames[j]->name);
	}
	return report_cost__add(cost, key, frames, name_bytes);
}

static bool is_truncated(const struct sample *sample)
{
	for (size_t i = 0; i < sample->hops; i++) {
		if (task_stacks__is_truncated(&sample->tasks[i]))
			return true;
	}
	return false;
}

/*
 * Gives every frame its name, and finds the truncated weight. What was set aside was an estimate,
 * and others may have taken it. Returns how many records fit.
 */
static size_t name_records(struct stack_report *report, struct stack_profile *profile)
{
	struct tally *tally = &report->capture->tally;
	int64_t credit = SMALL_REPORT_BYTES;

	report_cost__done(&tally->cost);
	memory_budget__forget_promises();
	memory_budget__promise(tally->store.words.count * FRAME_FORMAT_BYTES);
	TABLE_FOR_EACH(&tally->records, index) {
		if (credit <= 0 && index >= report->named_records) {
			credit =
				memory_budget__spare(MAX_UNWATCHED_BYTES) + MEMORY_MARGIN_BYTES / 2;
			if (credit < SMALL_REPORT_BYTES / 4)
				return index;
			credit = MIN(credit, MAX_UNWATCHED_BYTES) / 4;
		}

		struct sample sample = name_record(report, index);
		size_t bytes = cost_of(&tally->cost, &report->in_hand.key, &sample);

		profile->truncated += is_truncated(&sample) ? sample.weight : 0;
		memory_budget__promise(bytes);
		credit -= (int64_t)bytes;
	}
	return tally->records.count;
}

static void fill_profile(struct stack_report *report, struct stack_profile *profile)
{
	struct tally *tally = &report->capture->tally;

	report->named_records = name_records(report, profile);
	tally__cut(tally, report->named_records);
	report->lost =
		kernel_loss(report, LOSS_WEIGHT) + tally->overflow.stacks + tally->overflow.records;
	profile->source = (struct sample_source){ name_record, report };
	profile->count = report->named_records + (report->lost > 0);
	profile->sampled = kernel_loss(report, LOSS_SAMPLED);
	profile->lost = report->lost;
	stack_report__fill_heading(report->capture->session, profile);
	if (report->top)
		top_table__update(report->top, profile);
}

static void free_profile(struct stack_report *report)
{
	for (size_t i = 0; i < 4; i++)
		free(report->in_hand.rooms[i / 2][i % 2].stack);
	report->in_hand = (struct record_in_hand){};
	table__done(&report->labels_by_service);
	pool__done(&report->labels);
}

static void add_to_summary(struct stack_report *report, const struct stack_profile *profile)
{
	struct stack_capture *capture = report->capture;
	struct stack_summary *summary = &capture->summary;

	TABLE_FOR_EACH(&capture->tally.records, index) {
		struct sample sample = { .weight = *(uint64_t *)table__value(
						 &capture->tally.records, index) };

		if (summary->is_wanted)
			sample = name_record(report, index);
		report->total += sample.weight;
		stack_summary__add(summary, sample.tasks, sample.hops, sample.weight);
	}
	report->total += profile->lost;
	stack_summary__add(summary, NULL, 0, profile->lost);
}

/* Notes what the warnings need of a profile that has been shown, frees it, and starts from zero. */
static void retire_profile(struct stack_report *report, const struct stack_profile *profile)
{
	struct stack_capture *capture = report->capture;

	add_to_summary(report, profile);
	report->lost_in_kernel += kernel_loss(report, LOSS_WEIGHT);
	report->skipped += kernel_loss(report, LOSS_SKIPPED);
	report->overflow.stacks += capture->tally.overflow.stacks;
	report->overflow.records += capture->tally.overflow.records;
	memcpy(report->reported_loss, capture->loss, sizeof(report->reported_loss));
	report->last_count = profile->count;
	report->named_records = 0;
	if (report->top)
		top_table__restart(report->top);

	free_profile(report);
	tally__reset(&capture->tally);
	stack_eviction__run(capture);
	/* A command may run on for long, and need the memory. */
	if (capture->finished)
		naming__free(TAKE_PTR(capture->naming));
	/* The limits see only what has gone back to the kernel. */
	malloc_trim(0);
}

static int end_interval(struct stack_report *report)
{
	struct stack_capture *capture = report->capture;
	const struct stack_hooks *hooks = &capture->hooks;

	return (hooks->end_interval ? hooks->end_interval(hooks->context) : 0)
		       ?: stack_eviction__plan(capture, report->last_count)
		       ?: stack_capture__collect(capture);
}

int stack_report__update_top(struct stack_report *report)
{
	struct stack_profile profile = report->kind;
	int err = report->wants_only_top ? end_interval(report)
					 : stack_capture__collect(report->capture);

	if (err)
		return err;
	fill_profile(report, &profile);
	if (report->wants_only_top)
		retire_profile(report, &profile);
	else
		free_profile(report);
	return 0;
}

static char *explain_loss(const struct stack_report *report)
{
	const struct tally_overflow *overflow = &report->overflow;

	if (report->lost_in_kernel > MAX(overflow->stacks, overflow->records))
		return mem__strdup("stacks came faster than they could be read; narrow the target");
	if (report->capture->tally.allowance.has_refused)
		return mem__printf("%s could spare no memory for more stacks; run the tool where "
				   "there is more, or narrow the target",
				   memory_budget__tightest());
	return mem__strdup(overflow->stacks > overflow->records ? "raise --stack-storage-size"
								: "raise --hash-storage-size");
}

static void warn_of_loss(struct stack_report *report)
{
	uint64_t lost = report->lost_in_kernel + report->overflow.stacks + report->overflow.records;
	OWNED_MEM char *remedy = lost ? explain_loss(report) : NULL;

	if (remedy)
		log_warn("%.3g%% of the total found no room and is shown as [lost]; %s",
			 100.0 * (double)lost / (double)report->total, remedy);
	if (report->skipped)
		log_warn("%" PRIu64
			 " events were lost: the kernel skips a probe that interrupts another",
			 report->skipped);
	report->capture->reported_weight = report->total;
	report->total = report->lost_in_kernel = report->skipped = 0;
	report->overflow = (struct tally_overflow){};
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
	style.per_service = session__options(capture->session)->labels.per_service;
	return stack_output__write(outputs, output);
}

int stack_report__write(struct stack_report *report)
{
	struct stack_capture *capture = report->capture;
	struct stack_profile profile = report->kind;
	bool is_last = session__is_last_report(capture->session);
	int err = is_last ? stack_capture__finish(capture) : end_interval(report);

	if (err)
		return err;
	if (is_last && !report->needs_ids)
		stack_store__seal(&capture->tally.store);
	/* Those at the end may have to go. The top table knows records by their places. */
	if (!report->top && !memory_budget__allows(capture->tally.allowance.charged))
		tally__sort(&capture->tally);
	fill_profile(report, &profile);
	report_cost__done(&capture->tally.cost);
	err = write_profile(report, &profile);
	retire_profile(report, &profile);
	if (!err)
		warn_of_loss(report);
	return err;
}

static int on_report(void *report)
{
	return stack_report__write(report);
}

struct stack_report *stack_report__new(struct stack_capture *capture, struct stack_profile kind)
{
	static const struct part part = { .report = on_report, .free = free };
	struct outputs *outputs = session__outputs(capture->session);

	errno = session__options(capture->session)->schedule.interval_ns
			? -stack_output__check_intervals(outputs, true)
			: 0;
	errno = errno ?: -stack_output__check_style(outputs, &capture->options->style);
	if (errno)
		return NULL;

	struct stack_report *report = MEM_NEW(struct stack_report);

	*report = (struct stack_report){ .capture = capture,
					 .kind = kind,
					 .labels_by_service = TABLE_OF(uint64_t, void *) };
	capture->has_report = true;
	capture->tally.named_word_bytes = 0;
	capture->tally.cost = report_cost__of(outputs);
	/* The graph, and its copy without the constant frames. */
	if (capture->options->style.brief)
		capture->tally.cost.per_box += 2 * sizeof(struct flame_node);
	return session__own(capture->session, &part, report);
}

#include "libtrace/leak/leak_report.h"

#include <inttypes.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"

#define DEFAULT_OLD_NS (500 * NSEC_PER_MSEC)
#define TICK_NS (50 * NSEC_PER_MSEC)
/* A burst in the last such part of a run, as at a program's exit, does not cost it its report. */
#define LATE_BURST_PARTS 5

static void start_log(struct leak_report *report, enum leak_view view, uint64_t start_ns)
{
	int64_t older_ms = report->options->older_ms;

	census_log__start(&report->logs[view], start_ns,
			  older_ms == OLDER_UNSET ? DEFAULT_OLD_NS : older_ms * NSEC_PER_MSEC);
}

/* Returns the view that is being recorded. That of calls is kept while a report may yet use it. */
static enum leak_view follow_budget(struct leak_report *report)
{
	struct blocks *blocks = report->blocks;
	uint64_t start_ns = blocks->bpf.recording->start_ns, now_ns = blocks__now_ns(blocks);
	uint64_t over_ns = blocks->bpf.state->over_budget_ns;

	if (!over_ns)
		return VIEW_CALLS;
	over_ns = MIN(MAX(over_ns, start_ns), now_ns);
	if (!report->logs[VIEW_RESIDENT].period_ns) {
		start_log(report, VIEW_RESIDENT, over_ns);
		if (blocks->bpf.state->over_budget_ns != NEVER_PROBED)
			log_warn("after %.1f s the allocator's calls passed the budget of %d a "
				 "second (fewer if stacks are deep or CPU is short), so the probes "
				 "are out, and stacks now show who grows the resident set; --exact "
				 "tracks every block at any cost",
				 (double)(over_ns - start_ns) / NSEC_PER_SEC, BUDGET_CALLS_PER_S);
	}
	if (session__options(blocks->session)->schedule.interval_ns ||
	    (now_ns - over_ns) * LATE_BURST_PARTS >= now_ns - start_ns) {
		blocks->has_dropped_calls = true;
		census_log__done(&report->logs[VIEW_CALLS]);
	}
	return VIEW_RESIDENT;
}

static int on_tick(void *self)
{
	struct leak_report *report = self;
	enum leak_view view = follow_budget(report);
	struct census_log *log = &report->logs[view];
	uint64_t now_ns = blocks__now_ns(report->blocks);
	OWNED_VEC struct block_list list = {};

	if (now_ns < log->due_ns || session__is_ending(report->blocks->session))
		return 0;

	int err = blocks__read(report->blocks, view, &list);

	census_log__take_census(log, &list, now_ns);
	return err;
}

static int hold_stacks(void *self)
{
	struct leak_report *report = self;
	struct stack_store *store = &report->stacks->capture->tally.store;
	OWNED_VEC struct block_list list = {};
	int err = blocks__read_unchecked(report->blocks, &list);

	VEC_FOR_EACH(&list, held)
		stack_store__hold(store, held->block.stack);
	for (size_t i = 0; i < LEAK_VIEWS; i++)
		census_log__hold_stacks(&report->logs[i], store);
	return err;
}

/* Pages that the kernel cuts into objects, which are counted themselves; and libraries' data. */
static bool is_beside_the_point(struct naming *naming, const struct holder *holder,
				enum block_kind kind)
{
	if (!holder->stack || (kind != BLOCK_KERNEL_PAGES && kind != BLOCK_MAPPING))
		return false;

	const struct stack *stack = naming__stack(naming, holder->stack);

	if (kind == BLOCK_MAPPING)
		return stack->count && stack->frames[0]->module &&
		       text__starts_with(stack->frames[0]->module->name, "ld-linux");
	for (uint32_t i = 0; i < stack->count; i++) {
		const char *name = stack->frames[i]->name;

		if (strstr(name, "_slab") || strstr(name, "kmalloc") ||
		    strstr(name, "kmem_cache_alloc"))
			return true;
	}
	return false;
}

/* What a process held as it exited is shown only if that is what ended the trace. */
static bool shows_ended(const struct session *session)
{
	const struct target_options *targets = &session__options(session)->targets;

	return session__is_last_report(session) &&
	       (targets->command || targets->tgids.ids.count || targets->tids.ids.count);
}

static void add_finding(struct leak_report *report, size_t index)
{
	struct stack_capture *capture = report->stacks->capture;
	const struct timeline *timeline = &report->logs[report->view].timeline;
	const struct holder *holder = table__key(&report->findings, index);
	struct finding *finding = table__value(&report->findings, index);
	const struct block_owner *owner = blocks__owner(
		report->blocks, &(struct block_key){ .address_space = holder->address_space });
	struct tally_key key = { .task.tgid = owner->tgid,
				 .task.tid = owner->tgid,
				 .tag = index + 1,
				 .service = owner->service };

	if ((owner->ended_ns && !shows_ended(capture->session)) ||
	    is_beside_the_point(capture->naming, holder, finding->kind))
		return;
	finding->holding.has_ended = owner->ended_ns && owner->ended_ns <= timeline->now_ns;
	finding->counted = report->options->older_ms == OLDER_UNSET
				   ? holding__choose_blocks(&finding->holding, timeline)
				   : COUNTED_OLD;
	finding->growth = holding__growth(&finding->holding, timeline, finding->counted);

	uint64_t bytes = amount__counted(finding->holding.bytes, finding->counted);

	report->bytes_in_flight += finding->holding.bytes.all - bytes;
	memcpy(key.task.comm, owner->comm, COMM_SIZE - 1);
	*(holder->address_space ? &key.task.user : &key.task.kernel) = holder->stack;
	if (holder->is_lost)
		capture->tally.overflow.stacks += bytes;
	else if (bytes)
		tally__add(&capture->tally, &key, bytes);
	if (bytes && finding->is_sampled && !report->has_told_of_sampling) {
		report->has_told_of_sampling = true;
		log_warn("allocations were sampled, so bytes and counts are estimates%s",
			 report->options->sample_every > 1 ? "" : "; --exact tracks every one");
	}
}

/* How far a total has grown since the user was last told. */
static uint64_t take_news(uint64_t total, uint64_t *told)
{
	uint64_t news = total - *told;

	*told = total;
	return news;
}

static void warn_of_gaps(struct leak_report *report)
{
	struct blocks *blocks = report->blocks;
	const uint64_t *loss = report->stacks->capture->loss;
	uint64_t untracked = take_news(blocks->bpf.state->untracked + blocks->mappings.untracked +
					       loss[LOSS_THREAD_STATE],
				       &report->told_untracked);
	uint64_t skipped = blocks->on_mapping ? loss__skipped_runs(blocks->on_mapping) : 0;
	uint64_t lost = take_news(blocks->bpf.state->lost_events + skipped, &report->told_lost);
	uint64_t unpaired = take_news(loss[LOSS_UNPAIRED], &report->told_unpaired);

	if (untracked)
		log_warn("%" PRIu64 " allocations found no room, and are missing from the bytes "
			 "shown; track fewer with --sample-rate or --min-size",
			 untracked);
	if (unpaired && report->view == VIEW_CALLS)
		log_warn("%" PRIu64 " allocations are missing from the bytes shown, since their "
			 "return was not seen",
			 unpaired);
	if (lost && report->view == VIEW_CALLS)
		log_warn("%" PRIu64 " calls were missed, so the bytes under mmap%s "
			 "may be wrong",
			 lost, report->options->traces ? ", and the lines of --trace," : "");
	if (blocks->lacks_pagemaps && session__is_last_report(blocks->session))
		log_warn("pages that were given back are still counted, since /proc/PID/pagemap "
			 "cannot be read without CAP_SYS_PTRACE; run as root");
}

/* As when -o was given a number that was meant as a file's name. */
static void warn_of_impossible_age(const struct leak_report *report)
{
	const struct timeline *timeline = &report->logs[report->view].timeline;
	int64_t length_ms = (timeline->now_ns - timeline->start_ns) / NSEC_PER_MSEC;

	if (report->bytes_in_flight && report->options->older_ms > length_ms &&
	    session__is_last_report(report->blocks->session))
		log_warn("no block is shown, since --older (or -o with a number) asks for an age "
			 "of %" PRId64 " ms and the trace lasted %" PRId64 " ms",
			 report->options->older_ms, length_ms);
}

static void choose_view(struct leak_report *report)
{
	struct blocks *blocks = report->blocks;
	uint64_t now_ns = blocks__now_ns(blocks);

	report->view = follow_budget(report);
	if (report->view == VIEW_RESIDENT && !blocks->has_dropped_calls) {
		log_warn("that was near the end, so the report is of the blocks held until then");
		report->view = VIEW_CALLS;
		now_ns = report->logs[VIEW_RESIDENT].timeline.start_ns;
	}
	report->logs[report->view].timeline.now_ns = now_ns;
	report->stacks->kind.event = report->view == VIEW_CALLS ? "outstanding" : "resident";
}

static int on_report(void *self)
{
	struct leak_report *report = self;
	struct stack_capture *capture = report->stacks->capture;

	table__done(&report->findings);
	VEC_DONE(&report->list);
	report->bytes_in_flight = 0;
	choose_view(report);

	/* Collecting brings in the stacks that the blocks name. */
	int err = blocks__read(report->blocks, report->view, &report->list)
			  ?: stack_capture__collect(capture);

	if (err)
		return err;
	report->findings = census_log__gather(&report->logs[report->view], &report->list,
					      &capture->tally.store);
	TABLE_FOR_EACH(&report->findings, i)
		add_finding(report, i);
	if (!report->options->shows_blocks)
		VEC_DONE(&report->list);
	warn_of_gaps(report);
	warn_of_impossible_age(report);
	report->stacks->needs_ids = report->options->shows_blocks;
	leak_output__prepare(report, session__outputs(capture->session));
	return 0;
}

static int on_started(void *self)
{
	struct leak_report *report = self;

	start_log(report, VIEW_CALLS, report->blocks->bpf.recording->start_ns);
	session__every(report->blocks->session, TICK_NS, on_tick, report);
	return 0;
}

static void on_free(void *self)
{
	struct leak_report *report = self;

	for (size_t i = 0; i < LEAK_VIEWS; i++)
		census_log__done(&report->logs[i]);
	table__done(&report->findings);
	VEC_DONE(&report->list);
	free(report);
}

struct leak_report *leak_report__new(struct stack_capture *capture, struct blocks *blocks,
				     const struct leak_options *options)
{
	static const struct part part = { .started = on_started,
					  .report = on_report,
					  .free = on_free };
	struct stack_report *stacks =
		stack_report__new(capture, (struct stack_profile){ .layout = STACK_LAYOUT_EVENTS,
								   .unit = STACK_UNIT_BYTES });

	if (!stacks)
		return NULL;

	struct leak_report *report = MEM_NEW(struct leak_report);

	*report = (struct leak_report){ options, blocks, .stacks = stacks };
	/* Interrupts allocate pages too, but none of a process's. */
	if (blocks->bpf.owners)
		capture->bpf.loss.object = NULL;
	capture->hooks = (struct stack_hooks){ .hold = hold_stacks, .context = report };
	/* Newer than the stack report, so that its turn comes first. */
	return session__own(capture->session, &part, report);
}

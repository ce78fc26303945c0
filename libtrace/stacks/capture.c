#include "libtrace/stacks/capture.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <malloc.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/maps.h"
#include "libtrace/session/ring.h"
#include "libtrace/stacks/stack_snapshot.h"
#include "libtrace/sys/counters.h"
#include "libtrace/sys/descriptors.h"
#include "libtrace/guard/file_proxy.h"
#include "libtrace/sys/memory_budget.h"

#define TIDYING_NS (250 * NSEC_PER_MSEC)
/* An event that names an old stack has this many turns of the loop, a second, to be read. */
#define GRACE_TICKS 4
/* Eviction makes BPF send the stacks in use again, and has them named again: few are not worth it.
 */
#define FEW_STACKS 1024
#define FEW_IDS 4096
#define MEMORY_CHECK_NS (50 * NSEC_PER_MSEC)
/* With less memory to spare, the kernel gets room for one program's unwind rows at a time. */
#define AMPLE_BYTES (128 << 20)

const struct raw_stack *stack_capture__keep(struct stack_capture *capture, struct raw_stack *stack,
					    const struct runtime_thread *thread)
{
	if (!(stack->flags & STACK_IS_KERNEL)) {
		struct stack_words words = raw_stack__lend(stack);

		code_maps__note_use(capture->code_maps, stack->words, stack->count);
		runtimes__resolve(code_maps__runtimes(capture->code_maps), thread,
				  capture->config.max_depth, &words);
		raw_stack__take_back(stack, &words);
	} else if (stack->count + 1 >= capture->max_kernel_frames) {
		/* The kernel stops without a word, and its limit counts a skipped frame. */
		stack->flags |= STACK_IS_TRUNCATED;
	}
	naming__arrive(capture->naming, stack, thread->tgid, thread->tid);
	return tally__intern(&capture->tally, stack);
}

static void unpack_stack(const struct stack_message_head *message, struct raw_stack *stack)
{
	stack->flags = message->flags & ~STACK_IS_UNFINISHED;
	stack->listing = message->listing;
	stack->count = MIN(message->count, MAX_STACK_WORDS);
	memcpy(stack->words, message + 1, stack->count * sizeof(uint64_t));
}

static void define_stack(struct stack_capture *capture, const struct stack_message_head *message,
			 struct raw_stack *stack)
{
	struct runtime_thread thread = { message->tgid, message->tid, message->address_space, 0 };
	const struct raw_stack *kept = stack_capture__keep(capture, stack, &thread);

	if (kept)
		stack_store__define(&capture->tally.store, message->head.id, kept);
}

/* With no state, the ring had no room for the snapshot's end, and its first frames must do. */
static void finish_snapshot(struct stack_capture *capture, struct stack_snapshot **snapshot,
			    const struct unwind_state *state)
{
	struct raw_stack_buffer buffer;

	if (!*snapshot)
		return;
	unpack_stack(stack_snapshot__origin(*snapshot), &buffer.stack);
	if (state)
		stack_snapshot__walk(*snapshot, capture->code_maps, &capture->config, *state,
				     &buffer.stack);
	define_stack(capture, stack_snapshot__origin(*snapshot), &buffer.stack);
	stack_snapshot__free(TAKE_PTR(*snapshot));
}

static bool translate_key(struct stack_capture *capture, const struct stack_key *key,
			  struct tally_key *ret_key)
{
	ret_key->tag = key->tag;
	ret_key->service = key->service;
	return tally__translate(&capture->tally, &key->task, &ret_key->task) &&
	       tally__translate(&capture->tally, &key->peer, &ret_key->peer);
}

static void finish_cut_snapshots(struct stack_capture *capture, const struct stack_key *key)
{
	VEC_FOR_EACH(&capture->snapshots, snapshot) {
		uint64_t id = *snapshot ? stack_snapshot__origin(*snapshot)->head.id : 0;

		if (id && (id == key->task.user || id == key->peer.user))
			finish_snapshot(capture, snapshot, NULL);
	}
}

static void add_weight(struct stack_capture *capture, struct stack_key key, uint64_t weight)
{
	struct tally_key translated;

	if (capture->hooks.inspect)
		capture->hooks.inspect(capture->hooks.context, &key);
	if (!translate_key(capture, &key, &translated)) {
		finish_cut_snapshots(capture, &key);
		if (!translate_key(capture, &key, &translated)) {
			capture->tally.overflow.stacks += weight;
			return;
		}
	}
	tally__add(&capture->tally, &translated, weight);
}

static void take_stack(struct stack_capture *capture, const struct stack_message_head *message)
{
	struct raw_stack_buffer buffer;

	if (!(message->flags & STACK_IS_UNFINISHED)) {
		unpack_stack(message, &buffer.stack);
		define_stack(capture, message, &buffer.stack);
		return;
	}
	while (capture->snapshots.count <= message->head.walker)
		VEC_PUSH(&capture->snapshots, NULL);

	struct stack_snapshot **snapshot = &capture->snapshots.items[message->head.walker];

	finish_snapshot(capture, snapshot, NULL);
	*snapshot = stack_snapshot__new(message, capture->bpf.holes);
}

static void continue_snapshot(struct stack_capture *capture, const struct message_head *head)
{
	if (head->walker >= capture->snapshots.count || !capture->snapshots.items[head->walker])
		return;

	struct stack_snapshot **snapshot = &capture->snapshots.items[head->walker];

	if (head->type == MESSAGE_STACK)
		stack_snapshot__add_chain(*snapshot, (const struct stack_message_head *)head);
	else if (head->type == MESSAGE_MAPPING)
		stack_snapshot__add_mapping(*snapshot, (const struct mapping_message *)head);
	else if (head->type == MESSAGE_MEMORY)
		stack_snapshot__add_memory(*snapshot, (const struct memory_message *)head);
	else
		finish_snapshot(capture, snapshot, &((const struct state_message *)head)->state);
}

static int on_message(void *context, const void *record, size_t size)
{
	const struct message_head *head = record;
	const struct stack_message_head *stack = record;
	const struct weight_message *weight = record;
	struct stack_capture *capture = context;

	if (head->type == MESSAGE_STACK && !(stack->flags & STACK_IS_CHAIN))
		take_stack(context, record);
	else if (head->type == MESSAGE_NAME)
		runtimes__take_name(code_maps__runtimes(capture->code_maps), record);
	else if (head->type == MESSAGE_WEIGHT)
		add_weight(context, weight->key, weight->weight);
	else
		continue_snapshot(context, head);
	return 0;
}

static int heaviest_first(const void *a, const void *b, void *context)
{
	const uint64_t *weights = context;

	return COMPARE(weights[*(const uint32_t *)b], weights[*(const uint32_t *)a]);
}

/* If there is no room for all, it is the lightest that are lost. */
static void add_weights(struct stack_capture *capture, const struct stack_key *keys,
			uint64_t *weights, uint32_t count)
{
	OWNED_MEM uint32_t *order = mem__alloc(count, sizeof(*order));

	for (uint32_t i = 0; i < count; i++)
		order[i] = i;
	qsort_r(order, count, sizeof(*order), heaviest_first, weights);
	for (uint32_t i = 0; i < count; i++)
		add_weight(capture, keys[order[i]], weights[order[i]]);
}

/* The ring is read after the map, so that it has brought every stack that the map's keys name. */
static int empty_count_map(struct stack_capture *capture)
{
	const struct bpf_map *map = capture->bpf.counts;
	__u32 count = bpf_map__max_entries(map), position;
	OWNED_MEM struct stack_key *keys = mem__alloc(count, sizeof(*keys));
	OWNED_MEM uint64_t *weights = mem__alloc(count, sizeof(*weights));
	int err = bpf_map_lookup_and_delete_batch(bpf_map__fd(map), NULL, &position, keys, weights,
						  &count, NULL);

	if (err && err != -ENOENT)
		return log_errno(err, "cannot read the stack counts");
	err = ring__drain(capture->ring);
	add_weights(capture, keys, weights, count);
	return err;
}

static void warn_of_unread_files(const struct stack_capture *capture)
{
	/* A failure to start has had its one line. */
	if (capture->has_started && descriptors__take_shortage())
		log_warn("names and callers may be missing, because the tool ran out of file "
			 "descriptors; raise ulimit -n, which is %ld",
			 sysconf(_SC_OPEN_MAX));
	if (memory_budget__take_lost_names())
		log_warn("some names, lines or callers are missing, because %s is short of memory "
			 "for a file's tables; run the tool where there is more",
			 memory_budget__tightest());
}

/* Once no program can be holding an entry, deleting them all loses nothing. */
int stack_capture__collect(struct stack_capture *capture)
{
	if (capture->finished)
		return 0;
	capture->bpf.control->bypass = true;
	maps__wait_for_programs();

	int err = empty_count_map(capture);

	capture->bpf.control->bypass = false;
	for (int kind = 0; kind < LOSS_KINDS; kind++)
		capture->loss[kind] = loss__read(capture->bpf.loss, kind);
	if (capture->kernel_symbols)
		kernel_symbols__expire(capture->kernel_symbols);
	perf_maps__refresh(capture->perf_maps);
	warn_of_unread_files(capture);
	for (char *line; (line = runtimes__next_problem(code_maps__runtimes(capture->code_maps)));
	     free(line))
		log_warn("%s", line);
	return err;
}

int stack_capture__finish(struct stack_capture *capture)
{
	int err = stack_capture__collect(capture);

	capture->finished = true;
	return err;
}

static const struct stack *find_stack(struct stack_capture *capture, uint64_t id)
{
	struct task_stack_ids ids = { .user = id };
	struct tally_task task;

	if (!tally__translate(&capture->tally, &ids, &task)) {
		ring__drain(capture->ring);
		finish_cut_snapshots(capture, &(struct stack_key){ .task = ids });
		tally__translate(&capture->tally, &ids, &task);
	}
	return naming__stack(capture->naming, task.user);
}

struct task_stacks stack_capture__find(struct stack_capture *capture, uint64_t kernel_id,
				       uint64_t user_id, bool was_lost)
{
	struct task_stacks task = { .kernel = find_stack(capture, kernel_id) };

	task.user = find_stack(capture, user_id);
	if (was_lost || (kernel_id && !task.kernel) || (user_id && !task.user))
		capture->events_without_stack++;
	else
		stack_summary__add(&capture->summary, &task, 1, 1);
	return task;
}

static void warn_of_events(const struct stack_capture *capture)
{
	if (!capture->events_without_stack)
		return;
	if (capture->tally.allowance.has_refused)
		log_warn("%" PRIu64 " stacks found no room; %s could spare no memory for more "
			 "stacks, so run the tool where there is more",
			 capture->events_without_stack, memory_budget__tightest());
	else
		log_warn("%" PRIu64 " stacks found no room; narrow the target or the events",
			 capture->events_without_stack);
}

int stack_capture__warn(struct stack_capture *capture)
{
	if (!session__is_last_report(capture->session))
		return 0;

	int err = stack_capture__finish(capture);

	if (err)
		return err;
	warn_of_events(capture);
	if (capture->kernel_symbols && kernel_symbols__problem(capture->kernel_symbols))
		log_warn("%s", kernel_symbols__problem(capture->kernel_symbols));
	if (modules__problem(capture->modules))
		log_warn("%s", modules__problem(capture->modules));
	stack_summary__print(&capture->summary, &session__options(capture->session)->targets,
			     capture->perf_maps, capture->modules);
	return 0;
}

static int on_report(void *capture)
{
	return stack_capture__warn(capture);
}

/* What is in the ring is read first, or it would pass for a stack of the new epoch. */
static int turn_epoch(struct stack_capture *capture)
{
	int err = ring__drain(capture->ring);

	if (code_maps__has_idle_runtime(capture->code_maps))
		runtime_scout__look(capture->session, code_maps__runtimes(capture->code_maps));
	code_maps__begin_round(capture->code_maps);
	capture->bpf.control->epoch = ++capture->tally.store.epoch;
	capture->ticks_to_eviction = GRACE_TICKS;
	if (err || !capture->hooks.hold)
		return err;
	maps__wait_for_programs();
	return capture->hooks.hold(capture->hooks.context);
}

static void on_forget(void *context, const struct module *module)
{
	struct stack_capture *capture = context;

	stack_summary__forget(&capture->summary, capture->modules, module__describe(module));
}

void stack_capture__evict(struct stack_capture *capture)
{
	struct tally *tally = &capture->tally;

	if (!capture->ticks_to_eviction || capture->finished)
		return;
	capture->ticks_to_eviction = 0;
	stack_store__evict_ids(&tally->store);
	if (!tally->records.count) {
		capture->naming = naming__evict(capture->naming, tally);
		code_maps__forget_idle(capture->code_maps, on_forget, capture);
	}
	capture->kept_ids = tally->store.by_id.count;
	log_debug("eviction kept %zu stacks and %zu ids", tally->store.stacks.by_hash.count,
		  capture->kept_ids);
}

int stack_capture__plan_eviction(struct stack_capture *capture, size_t stacks_in_use)
{
	const struct tally *tally = &capture->tally;
	size_t enough = MIN(FEW_STACKS + 4 * stacks_in_use, tally->max_stacks / 64);
	bool is_due = tally->store.stacks.by_hash.count >= enough || tally->allowance.is_spent ||
		      code_maps__wants_round(capture->code_maps);

	return is_due ? turn_epoch(capture) : 0;
}

/* Stacks that are totalled stay until their report, so only their surplus ids are worth a turn. */
static bool is_crowded(const struct stack_capture *capture)
{
	const struct tally *tally = &capture->tally;
	size_t ids = tally->store.by_id.count, stacks = tally->store.stacks.by_hash.count;

	if (capture->has_report)
		return ids >= FEW_IDS + 2 * MAX(stacks, capture->kept_ids);
	return ids >= FEW_IDS + 2 * capture->kept_ids || stacks > tally->max_stacks / 2 ||
	       tally->allowance.is_spent || code_maps__wants_round(capture->code_maps);
}

static int tidy_up(void *context)
{
	struct stack_capture *capture = context;
	bool evicts = capture->ticks_to_eviction == 1;
	int err = evicts || capture->bpf.control->bypass ? stack_capture__collect(capture) : 0;

	if (err)
		return err;
	if (evicts) {
		stack_capture__evict(capture);
		malloc_trim(0);
	} else if (capture->ticks_to_eviction) {
		capture->ticks_to_eviction--;
	} else if (is_crowded(capture)) {
		return turn_epoch(capture);
	}
	return 0;
}

/* Waiting to be killed would lose the report, and under memory.oom.group the neighbours too. */
static int give_way_if_short(void *context)
{
	struct stack_capture *capture = context;

	if (capture->gave_way || allowance__review(&capture->tally.allowance))
		return 0;
	capture->gave_way = true;
	session__end(capture->session);
	log_warn("the trace ends early, because %s is running out of memory; run the tool where "
		 "there is more",
		 memory_budget__tightest());
	return 0;
}

static int on_loaded(void *context)
{
	struct stack_capture *capture = context;

	if (modules__problem(capture->modules))
		return log_error(-EINVAL, "%s", modules__problem(capture->modules));
	capture->naming =
		naming__new(capture->code_maps, capture->kernel_symbols, capture->perf_maps);
	if (capture->config.user)
		perf_map_watch__start(capture->session, &capture->bpf.perf_maps,
				      capture->perf_maps);
	session__every(capture->session, MEMORY_CHECK_NS, give_way_if_short, capture);
	session__every(capture->session, TIDYING_NS, tidy_up, capture);
	return capture->config.user ? runtime_scout__start(&capture->scout, capture->session,
							   code_maps__runtimes(capture->code_maps))
				    : 0;
}

static int on_started(void *context)
{
	struct stack_capture *capture = context;

	capture->has_started = true;
	return 0;
}

static void describe_progress(void *context, char *text, size_t size)
{
	const struct stack_capture *capture = context;

	snprintf(text, size, "%zu distinct stacks", capture->tally.store.stacks.by_hash.count);
}

void stack_capture__need_kernel_symbols(struct stack_capture *capture)
{
	if (!capture->kernel_symbols)
		capture->kernel_symbols = kernel_symbols__new(KALLSYMS_PATH);
}

static uint32_t max_kernel_frames(void)
{
	OWNED_COUNTERS struct counters setting = {};

	counters__read(&setting, AT_FDCWD, "/proc/sys/kernel/perf_event_max_stack", COUNTERS_BARE);

	double frames = counters__value(&setting, "", 0);

	return frames >= 0 && frames < MAX_KERNEL_FRAMES ? (uint32_t)frames : MAX_KERNEL_FRAMES;
}

static void start_tally(struct stack_capture *capture)
{
	const struct session_options *run = session__options(capture->session);
	const struct stack_options *options = capture->options;
	/* Only the last report can free each raw stack as it names it. */
	size_t copies = (run->schedule.interval_ns ? 1 : 0) + (options->symbols.inlines ? 2 : 0);

	tally__init(&capture->tally, options->max_stacks ?: DEFAULT_MAX_STACKS,
		    options->max_records ?: DEFAULT_MAX_RECORDS);
	capture->tally.named_word_bytes = copies * sizeof(struct frame *);
}

static void free_capture(void *context)
{
	struct stack_capture *capture = context;

	VEC_FOR_EACH(&capture->snapshots, snapshot)
		stack_snapshot__free(*snapshot);
	VEC_DONE(&capture->snapshots);
	runtime_scout__done(&capture->scout);
	tally__done(&capture->tally);
	stack_summary__done(&capture->summary);
	naming__free(capture->naming);
	if (capture->has_started && capture->config.user)
		code_maps__log_walk_ends(capture->code_maps);
	code_maps__free(capture->code_maps);
	kernel_symbols__free(capture->kernel_symbols);
	warn_of_unread_files(capture);
	perf_maps__free(capture->perf_maps);
	modules__free(capture->modules);
	free(capture);
}

static enum code_scope choose_scope(const struct target_options *targets,
				    const struct stack_options *options)
{
	if (!memory_budget__allows(AMPLE_BYTES))
		return CODE_OF_ONE_PROGRAM;
	if (targets->tgids.ids.count + targets->tids.ids.count != 1 || targets->children)
		return CODE_OF_MANY_PROGRAMS;
	return options->walks_others ? CODE_WITH_WAKERS : CODE_OF_ONE_PROGRAM;
}

static void choose_runtimes(struct stack_capture *capture)
{
	struct runtimes *runtimes = code_maps__runtimes(capture->code_maps);

	if (capture->options->symbols.lines)
		runtimes__want_lines(runtimes);
	capture->config.runtimes = capture->options->walks_others
					   ? ALL_RUNTIMES
					   : runtime_scout__choose(capture->session, runtimes);
	log_debug("BPF has the steps of %d runtimes", __builtin_popcount(capture->config.runtimes));
}

struct stack_capture *stack_capture__new(struct session *session, struct stacks_bpf bpf,
					 const struct stack_options *options)
{
	static const struct part part = { .loaded = on_loaded,
					  .started = on_started,
					  .report = on_report,
					  .free = free_capture,
					  .progress = describe_progress };
	enum code_scope scope = choose_scope(&session__options(session)->targets, options);
	struct stack_capture *capture = MEM_NEW(struct stack_capture);

	capture->session = session;
	capture->bpf = bpf;
	capture->options = options;
	capture->config = stack_options__config(options);
	if (capture->config.user)
		file_proxy__start();
	capture->modules = modules__new(&options->symbols);
	capture->perf_maps = perf_maps__new();
	capture->code_maps = code_maps__new(bpf.code, capture->modules, scope);
	if (capture->config.user)
		choose_runtimes(capture);
	*bpf.config = capture->config;
	start_tally(capture);
	stack_summary__init(&capture->summary);
	capture->max_kernel_frames = max_kernel_frames();
	if (capture->config.kernel)
		stack_capture__need_kernel_symbols(capture);
	capture->ring = ring__open(session, bpf.ring, on_message, capture);
	return session__own(session, &part, capture);
}

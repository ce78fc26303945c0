#include "libtrace/stacks/eviction.h"

#include <malloc.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/kern/maps.h"
#include "libtrace/session/ring.h"

#define TIDYING_NS (250 * NSEC_PER_MSEC)
/* An event that names an old stack has this many turns of the loop, a second, to be read. */
#define GRACE_TICKS 4
/* Eviction makes BPF send the stacks in use again, and has them named again: few are not worth it.
 */
#define FEW_STACKS 1024
#define FEW_IDS 4096
#define MANY_STACKS 8192
#define LARGE_ARRAY_BYTES (256 << 10)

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

void stack_eviction__run(struct stack_capture *capture)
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
	log_debug("eviction kept %zu stacks and %zu ids", tally->store.stacks.count,
		  capture->kept_ids);
}

int stack_eviction__plan(struct stack_capture *capture, size_t stacks_in_use)
{
	const struct tally *tally = &capture->tally;
	size_t enough = MIN(FEW_STACKS + 4 * stacks_in_use, tally->max_stacks / 64);
	bool is_due = tally->store.stacks.count >= enough || tally->allowance.is_spent ||
		      code_maps__wants_round(capture->code_maps);

	return is_due ? turn_epoch(capture) : 0;
}

/* Stacks that are totalled stay until their report, so only their surplus ids are worth a turn. */
static bool is_crowded(const struct stack_capture *capture)
{
	const struct tally *tally = &capture->tally;
	size_t ids = tally->store.by_id.count, stacks = tally->store.stacks.count;

	if (capture->has_report)
		return ids >= FEW_IDS + 2 * MAX(stacks, capture->kept_ids);
	return ids >= FEW_IDS + 2 * capture->kept_ids || stacks > tally->max_stacks / 2 ||
	       tally->allowance.is_spent || code_maps__wants_round(capture->code_maps);
}

static int tidy_up(void *context)
{
	struct stack_capture *capture = context;
	bool evicts = capture->ticks_to_eviction == 1;
	int err = evicts || capture->bpf.control->is_full ? stack_capture__collect(capture) : 0;

	if (err)
		return err;
	/* An array that is mapped by itself grows without being copied, and leaves no hole. */
	if (capture->tally.store.stacks.count > MANY_STACKS)
		mallopt(M_MMAP_THRESHOLD, LARGE_ARRAY_BYTES);
	if (evicts) {
		stack_eviction__run(capture);
		malloc_trim(0);
	} else if (capture->ticks_to_eviction) {
		capture->ticks_to_eviction--;
	} else if (is_crowded(capture)) {
		return turn_epoch(capture);
	}
	return 0;
}

void stack_eviction__start(struct stack_capture *capture)
{
	session__every(capture->session, TIDYING_NS, tidy_up, capture);
}

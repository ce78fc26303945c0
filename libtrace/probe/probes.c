#include "libtrace/probe/probes.h"

#include <inttypes.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/probe/kernel/support.h"

static int on_attached(void *self)
{
	struct probes *probes = self;
	char end[48];

	snprintf(probes->banner, sizeof(probes->banner), "Tracing %zu functions for \"%.400s\"%s",
		 probes->attacher->attached, probes->attacher->plan->options->pattern,
		 schedule__describe(&session__options(probes->attacher->session)->schedule, end));
	return 0;
}

static void warn_of_loss(const struct probes *probes, enum loss_kind kind, const char *why)
{
	uint64_t count =
		probes->reported_losses & 1U << kind ? 0 : loss__read(probes->bpf.calls.loss, kind);

	if (count)
		log_warn("%" PRIu64 " events were lost: %s", count, why);
}

static int on_stopped(void *context)
{
	struct probes *probes = context;
	uint64_t unreadable = loss__read(probes->bpf.calls.loss, LOSS_UNREADABLE);

	if (unreadable)
		log_warn("%" PRIu64
			 " events were left out: a value that --where or --sum needs was "
			 "paged out, or its address was bad",
			 unreadable);
	warn_of_loss(probes, LOSS_SKIPPED, "the kernel skips a probe that interrupts another");
	warn_of_loss(probes, LOSS_UNPAIRED, "their end was not seen");
	return 0;
}

struct probes *probes__new(struct session *session, struct probes_bpf bpf, struct probe_plan *plan)
{
	static const struct part part = { .attached = on_attached,
					  .stopped = on_stopped,
					  .free = free };

	if (session__options(session)->check)
		support__print(stdout);
	errno = -probe_plan__make(plan, &session__options(session)->targets);

	struct attacher *attacher = errno ? NULL : attacher__new(session, bpf.attach, plan);

	if (!attacher)
		return NULL;

	struct follower *follower = follower__new(attacher, bpf.follow);
	struct probes *probes = MEM_NEW(struct probes);

	*probes = (struct probes){ attacher, .bpf = bpf };
	session__own(session, &part, probes);
	heirs__watch(attacher, bpf.heirs);
	return_sites__watch(attacher, follower, bpf.return_sites);
	/* Last, so that it stops first, and the calls that it gives up are in the warnings. */
	open_calls__watch(session, bpf.calls, plan);
	return probes;
}

int probes__run(const struct probes *probes)
{
	struct session *session = probes->attacher->session;
	const struct output *screen = outputs__find_stdout(session__outputs(session));
	bool shows_text = screen && output__format(screen) == FORMAT_TEXT;
	int result = session__run(session, probes->banner);

	if (result >= 0 && shows_text)
		puts("Detaching...");
	return result;
}

#include "libtrace/sched/run_queue.h"

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"

static int visit_threads(void *iterator)
{
	int err = iterator__run(*(struct iterator_bpf *)iterator);

	return err ? log_errno(err, "cannot list the threads") : 0;
}

void run_queue__new(struct session *session, struct run_queue_bpf bpf, bool timestamps_only)
{
	static const struct part part = { .attached = visit_threads, .free = free };

	*bpf.has_accounts = !timestamps_only && features__keeps_sched_info();
	bpf_program__set_autoload(bpf.on_move,
				  features__has_field("sched_entity", "sched_delayed"));
	session__own(session, &part, mem__copy(&bpf.meet_threads, sizeof(bpf.meet_threads)));
}

void run_queue__cut_at_edges(struct session *session, struct run_queue_edges_bpf bpf)
{
	static const struct part part = { .stopped = visit_threads, .free = free };

	*bpf.cuts_at_edges = true;
	bpf_program__set_autoload(bpf.cut_open_waits.program, true);
	session__own(session, &part, mem__copy(&bpf.cut_open_waits, sizeof(bpf.cut_open_waits)));
}

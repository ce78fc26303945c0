#include "libtrace/sched/run_queue.h"

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"

static int meet_threads(void *self)
{
	int err = iterator__run(((struct run_queue_bpf *)self)->meet_threads);

	return err ? log_errno(err, "cannot list the threads") : 0;
}

void run_queue__new(struct session *session, struct run_queue_bpf bpf, bool timestamps_only)
{
	static const struct part part = { .attached = meet_threads, .free = free };

	*bpf.has_accounts = !timestamps_only && features__keeps_sched_info();
	bpf_program__set_autoload(bpf.on_move,
				  features__has_field("sched_entity", "sched_delayed"));
	session__own(session, &part, mem__copy(&bpf, sizeof(bpf)));
}

#include "libtrace/sched/run_queue.h"

#include "libtrace/base/log.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/iterator.h"
#include "libtrace/kern/object.h"

static int meet_threads(void *object)
{
	int err = iterator__run(object, "meet_threads");

	return err ? log_errno(err, "cannot list the threads") : 0;
}

void run_queue__configure(struct session *session, const struct bpf_object *object,
			  bool timestamps_only)
{
	static const struct session_hooks hooks = { .attached = meet_threads };

	*OBJECT_GLOBAL(object, bool, "has_accounts") =
		!timestamps_only && features__keeps_sched_info();
	object__enable_program(object, "on_move",
			       features__has_field("sched_entity", "sched_delayed"));
	session__hook(session, &hooks, (void *)object);
}

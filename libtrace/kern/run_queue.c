#include "libtrace/kern/run_queue.h"

#include "libtrace/base/log.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/iterator.h"
#include "libtrace/kern/object.h"

static int open_accounts(void *object)
{
	int err = iterator__run(object, "open_accounts");

	return err ? log_errno(err, "cannot read the threads' accounts") : 0;
}

void run_queue__configure(struct session *session, const struct bpf_object *object,
			  bool trace_wakeups)
{
	static const struct session_hooks hooks = { .attached = open_accounts };
	bool from_accounts = !trace_wakeups && features__keeps_sched_info();

	object__enable_program(object, "read_accounts", from_accounts);
	object__enable_program(object, "open_accounts", from_accounts);
	object__enable_program(object, "stamp_switch", !from_accounts);
	object__enable_program(object, "stamp_wakeup", !from_accounts);
	object__enable_program(object, "stamp_new_task", !from_accounts);
	if (from_accounts)
		session__hook(session, &hooks, (void *)object);
}

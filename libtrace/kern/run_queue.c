#include "libtrace/kern/run_queue.h"

#include "libtrace/base/log.h"
#include "libtrace/kern/btf_file.h"
#include "libtrace/kern/features.h"
#include "libtrace/kern/iterator.h"
#include "libtrace/kern/object.h"

static int open_accounts(void *object)
{
	OWNED_FILE FILE *file = iterator__open(object, "open_accounts");
	char unused; /* it prints nothing */
	int err = file ? iterator__read(file, &unused, sizeof(unused)) : -errno;

	return err < 0 ? log_errno(err, "cannot read the threads' accounts") : 0;
}

void run_queue__configure(struct session *session, const struct bpf_object *object,
			  bool trace_wakeups)
{
	static const struct session_hooks hooks = { .attached = open_accounts };
	bool from_accounts = !trace_wakeups && features__keeps_sched_info();
	bool can_sweep = from_accounts && !btf_file__path();

	object__enable_program(object, "read_accounts", from_accounts);
	object__enable_program(object, "open_accounts", can_sweep);
	object__enable_program(object, "stamp_switch", !from_accounts);
	object__enable_program(object, "stamp_wakeup", !from_accounts);
	object__enable_program(object, "stamp_new_task", !from_accounts);
	if (can_sweep)
		session__hook(session, &hooks, (void *)object);
}

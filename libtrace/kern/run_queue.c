#include "libtrace/kern/run_queue.h"

#include "libtrace/kern/features.h"
#include "libtrace/kern/object.h"

void run_queue__choose_programs(const struct bpf_object *object, bool trace_wakeups)
{
	bool from_accounts = !trace_wakeups && features__keeps_sched_info();

	object__enable_program(object, "read_accounts", from_accounts);
	object__enable_program(object, "stamp_switch", !from_accounts);
	object__enable_program(object, "stamp_wakeup", !from_accounts);
	object__enable_program(object, "stamp_new_task", !from_accounts);
}

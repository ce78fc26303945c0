/* Gives a tally of tasks to the stack formats. */
#pragma once

#include "libtrace/profile/stack_profile.h"
#include "libtrace/session/session.h"
#include "libtrace/tasks/task_tally.h"

/* Writes the report that is due. Reports its failure. */
int task_report__write(struct session *session, const struct task_tally *tally,
		       struct stack_style style, uint64_t *ret_total_ns);

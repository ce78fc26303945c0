#include "libtrace/tasks/task_report.h"

#include "libtrace/base/mem.h"
#include "libtrace/stacks/report.h"

int task_report__write(struct session *session, const struct task_tally *tally,
		       struct stack_style style, uint64_t *ret_total_ns)
{
	static const struct task_stacks lost = { .comm = "[lost]" };
	size_t count = tally->records.count;
	OWNED_MEM struct sample *samples = mem__alloc(count + 1, sizeof(*samples));
	OWNED_MEM struct task_stacks *tasks = mem__alloc(count + 1, sizeof(*tasks));
	OWNED_MEM struct labels *labels = mem__alloc(count + 1, sizeof(*labels));
	struct stack_profile profile = { .layout = STACK_LAYOUT_WAITS,
					 .unit = STACK_UNIT_NS,
					 .samples = samples,
					 .count = count + (tally->lost_ns > 0),
					 .lost = tally->lost_ns };

	for (size_t i = 0; i < profile.count; i++) {
		const struct task_record *record =
			i < count ? table__key(&tally->records, i) : NULL;
		uint64_t ns =
			record ? *(uint64_t *)table__value(&tally->records, i) : tally->lost_ns;

		tasks[i] = record ? (struct task_stacks){ .comm = record->owner.comm,
							  .tgid = record->owner.tgid,
							  .tid = record->owner.tgid,
							  .user = record->stack }
				  : lost;
		labels[i] = session__labels(session, record ? record->owner.service : 0);
		samples[i] = (struct sample){ .labels = labels[i].count ? &labels[i] : NULL,
					      .weight = ns,
					      .hops = 1,
					      .tasks = &tasks[i] };
		profile.sampled += ns;
		profile.truncated += task_stacks__is_truncated(&tasks[i]) ? ns : 0;
	}
	*ret_total_ns = profile.sampled;
	stack_report__fill_heading(session, &profile);
	style.per_service = session__options(session)->labels.per_service;
	return stack_output__write(session__outputs(session),
				   (struct stack_output){ .profile = &profile, .style = &style });
}

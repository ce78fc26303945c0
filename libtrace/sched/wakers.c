#include "libtrace/sched/wakers.h"

#include <string.h>

#include "bpf/abi/sched/waits.h"
#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"

/*
 * Functions, by the start of their names, that say which context their callees run in. Work done on
 * the way out of an interrupt, such as delivering a signal, is the task's own again.
 */
static const struct {
	const char *prefix, *label;
} contexts[] = {
	{ "__do_softirq", WAKER_SOFTIRQ },
	{ "handle_softirqs", WAKER_SOFTIRQ },
	{ "asm_sysvec_", "[irq]" },
	{ "asm_common_interrupt", "[irq]" },
	{ "asm_spurious_interrupt", "[irq]" },
	{ "asm_exc_xen_hypervisor_callback", "[irq]" },
	{ "exc_xen_hypervisor_callback", "[irq]" },
	{ "asm_fred_entrypoint_", NULL },
	{ "fred_extint", "[irq]" },
	{ "fred_sysvec_", "[irq]" },
	{ "el1h_64_irq", "[irq]" },
	{ "el0t_64_irq", "[irq]" },
	{ "el0t_32_irq", "[irq]" },
	{ "el1h_64_fiq", "[irq]" },
	{ "el0t_64_fiq", "[irq]" },
	{ "el1_irq", "[irq]" },
	{ "el0_irq", "[irq]" },
	{ "irqentry_exit", NULL },
	{ "exit_to_user_mode", NULL },
	{ "do_notify_resume", NULL },
	{ "preempt_schedule_irq", NULL },
};

/* The first frame from *ret_index on that names a context, and its label; NULL for a task's own. */
static const char *find_context(const struct stack *stack, uint32_t *ret_index)
{
	for (uint32_t index = *ret_index; index < stack->count; index++) {
		for (size_t i = 0; i < ARRAY_SIZE(contexts); i++) {
			if (!text__starts_with(stack->frames[index]->name, contexts[i].prefix))
				continue;
			/* arm64's entry stub and its handler both match: keep the outer one. */
			while (index + 1 < stack->count &&
			       text__starts_with(stack->frames[index + 1]->name,
						 contexts[i].prefix))
				index++;
			*ret_index = index;
			return contexts[i].label;
		}
	}
	return NULL;
}

static bool is_softirq(const char *label)
{
	return label && strcmp(label, WAKER_SOFTIRQ) == 0;
}

/*
 * BPF has matched the last packet with the task. The softirq at `index` must also be at work on the
 * queue of such packets, and must not have come with an interrupt.
 */
static bool delivers_own_packet(const struct task_stacks *waker, uint32_t index)
{
	const struct stack *kernel = waker->kernel;
	const char *outer = WAKER_SOFTIRQ;
	bool is_in_backlog = false;

	for (uint32_t i = 0; i < index; i++)
		is_in_backlog |= text__starts_with(kernel->frames[i]->name, "process_backlog");
	while (is_softirq(outer)) {
		index++;
		outer = find_context(kernel, &index);
	}
	return is_in_backlog && !outer && !is_softirq(waker->comm);
}

void wakers__label(struct naming *naming, struct task_stacks *waker)
{
	const struct stack *kernel = waker->kernel;
	uint32_t index = 0;

	if (!kernel || !kernel->count)
		return;

	const char *label = find_context(kernel, &index);

	if (is_softirq(label) && delivers_own_packet(waker, index))
		return;
	if (label)
		*waker = (struct task_stacks){ .comm = label,
					       .kernel = naming__cut(naming, kernel, index + 1) };
	/* With no kernel names, the task may be a bystander. */
	else if (kernel->frames[kernel->count / 2]->unnamed && kernel->frames[0]->unnamed)
		*waker = (struct task_stacks){ .comm = "[unknown]" };
}

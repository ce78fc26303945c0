/* Tells a wakeup by an interrupt from one by the task that the interrupt landed on. */
#pragma once

#include "libtrace/profile/stack_profile.h"
#include "libtrace/stacks/naming.h"

/*
 * Turns such a waker into "[irq]" or "[softirq]", with the interrupt's own kernel frames. A task
 * whose softirq delivers its own packet stays as it is.
 */
void wakers__label(struct naming *naming, struct task_stacks *waker);

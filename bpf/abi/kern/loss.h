#pragma once

/* Per-CPU counters of what could not be recorded. */
enum loss_kind {
	LOSS_EVENTS,	   /* events that found no room */
	LOSS_WEIGHT,	   /* the time or samples that they stood for */
	LOSS_THREAD_STATE, /* times that a thread could not be given its state */
	LOSS_CHILDREN,	   /* descendants of the command that could not be followed */
	LOSS_UNPAIRED,	   /* events whose start or end was missed */
	LOSS_ABANDONED,	   /* more of those, which user space found and alone counts */
	LOSS_SKIPPED,	   /* program runs that the kernel skipped; it counts these itself */
	LOSS_DROPPED,	   /* events that found the event ring full */
	LOSS_UNREADABLE,   /* hits of a probe whose values could not be read */
	LOSS_SAMPLED,	   /* not lost: the weight that sampling estimated */
	LOSS_KINDS,
};

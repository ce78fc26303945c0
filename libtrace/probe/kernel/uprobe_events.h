/*
 * Uprobes as events in tracefs, which is the only form that a task can hand on to its children:
 * the "uprobe" perf source would read its path from the forking process's memory, and fail the
 * fork. An event places no breakpoint by itself. Each perf event that is opened on it, a "ticket",
 * lets its probes into one task's address space, and a second one there changes nothing.
 * Many probes in one event are also removed far sooner than as many perf events, kprobes too.
 *
 * Definitions outlive their writer, so a child process removes them when the tool has gone.
 * Failures are negative errnos, and are not reported.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct uprobe_events;

bool uprobe_events__are_available(void);
/* NULL with errno. */
struct uprobe_events *uprobe_events__new(void);
/* Once every descriptor of its events is closed. */
void uprobe_events__free(struct uprobe_events *events);

/* Returns the number of the event that is defined next. */
uint32_t uprobe_events__begin(struct uprobe_events *events);
/* One that is still in use stays until the run ends. */
void uprobe_events__remove(const struct uprobe_events *events, uint32_t number);

/* Defines that event as all these places in a file, and returns its id. */
int uprobe_events__define(struct uprobe_events *events, const char *path, const uint64_t *offsets,
			  const uint64_t *semaphore_offsets, size_t count);

/* The same for the entries of kernel functions. NULLs are skipped, and refused ones become so. */
int uprobe_events__define_kprobes(struct uprobe_events *events, const char **symbols, size_t count);

/*
 * A descriptor that keeps the event alive and takes its program, but is no process's ticket.
 * It fails if the kernel cannot probe one of the instructions.
 */
int uprobe_event__hold(int id, const char *path);

enum ticket_kind {
	TICKET_OWN,	  /* one task's */
	TICKET_INHERITED, /* also its future threads' and descendants', until it is closed */
	TICKET_ANCHORED,  /* the same, on kernels that can keep each copy with its own task */
};

/* A tid of 0 lets in every process. */
int uprobe_event__open_ticket(int id, uint32_t tid, enum ticket_kind kind);

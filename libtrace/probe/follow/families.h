/*
 * What lets the probes into a followed target's processes. A process gets a ticket
 * (uprobe_events.h) for each thread, and founds a family: its descendants inherit those, so they
 * are probed from their first instruction. Without tickets, each process has links of its own.
 */
#pragma once

#include "libtrace/probe/kernel/uprobe_events.h"
#include "libtrace/probe/follow/probed_files.h"
#include "libtrace/probe/points/semaphores.h"

/* A start, and an end of another name. */
#define MAX_SOURCES 2

/* An index in each source's files. */
struct file_choice {
	int of[MAX_SOURCES];
};

/* Tickets that were opened together, and whoever has inherited them. */
struct family {
	struct file_choice files;
	size_t size;
	/* One copy cannot be taken back, so those who stay get new tickets, and these go. */
	bool must_dissolve;
};

struct families {
	struct attacher *attacher;
	const struct bpf_map *followed;
	struct probed_files sources[MAX_SOURCES];
	size_t source_count;
	bool has_tickets;
	enum ticket_kind ticket_kind;
	struct table all; /* by number, from 1 */
	uint32_t last_number;
	uint64_t failed; /* processes that could not be admitted */
	int first_err;
};

void families__init(struct families *families, struct attacher *attacher,
		    const struct bpf_map *followed);
/* Once the object is attached. Reports its failure. */
int families__start(struct families *families);
void families__done(struct families *families);

/* Whether nothing more is to be attached. */
bool families__are_closed(const struct families *families);
struct family *families__find(const struct families *families, uint32_t number);
/* Returns the number of a new family of one, which has no tickets yet. */
uint32_t families__found(struct families *families, struct file_choice files);
/* Opens them, for every thread of its founder. */
void families__admit(struct families *families, uint32_t number, uint32_t tgid);
/* The last to leave closes them. */
void families__leave(struct families *families, uint32_t number, bool keeps_tickets);

/*
 * Before Linux 6.12 the scheduler swaps inherited tickets between related tasks, and one that exits
 * takes another's with it. A ticket that is not inherited stays, and ends that for its children.
 */
void families__pin(struct families *families, uint32_t number, uint32_t tgid);
void families__unpin(struct families *families, uint32_t tgid);

/* Those of the family's files, in one of its processes. */
enum semaphore_state families__semaphores(const struct families *families, uint32_t number,
					  uint32_t tgid, bool is_probed);
/* Lets go of the files that no family has. For session__every(), given the families. */
int families__retire_files(void *context);

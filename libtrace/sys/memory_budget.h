/*
 * Keeps a tracing tool within the memory that its cgroups and the host can spare, so that it never
 * gets a neighbour killed. Until memory_budget__start(), everything is allowed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Left alone, for the neighbours and for what the kernel allocates on our behalf. */
#define MEMORY_MARGIN_BYTES (4LL << 20)

/*
 * Makes this process, and those that it forks from now on, the first choice of the OOM killer.
 * An allocation that would leave no room at all then ends the tool.
 */
void memory_budget__start(void);

/* Read afresh, less the margin and what is promised. A result above `enough` may be too low. */
int64_t memory_budget__spare(int64_t enough);
bool memory_budget__allows(size_t bytes);

/* Sets aside memory that the report will need. Main thread only, as are the next two. */
void memory_budget__promise(size_t bytes);
void memory_budget__forget_promises(void);
/* "cgroup PATH" or "the host": whichever has least room. Good until the next call. */
const char *memory_budget__tightest(void);

/* Names were left out to keep within the budget. The second is true once after that. */
void memory_budget__note_lost_names(void);
bool memory_budget__take_lost_names(void);

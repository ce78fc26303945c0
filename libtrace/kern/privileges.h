/* What this process may do, and which obstacle lies behind a refusal by the kernel. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>

/* As BPF sees it: a capability held only inside a user namespace does not count. */
bool privileges__have(int capability);

/* "none", "integrity" or "confidentiality". */
const char *privileges__lockdown(void);

/*
 * Reports in one line why the kernel refused an action, such as "load the BPF programs", and
 * returns true. Returns false, silently, if neither privilege nor policy can be the cause of err.
 */
bool privileges__explain(int err, const char *action);

/* Whether kernel.perf_event_paranoid refuses this process any perf event, as Debian's does. */
bool privileges__perf_is_closed(void);
/* As privileges__explain(), for an action that opens perf events: sampling, and most probes. */
bool privileges__explain_perf(int err, const char *action);

#include "libtrace/probe/plan/kinds_report.h"

#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/kern/host_report.h"
#include "libtrace/kern/privileges.h"
#include "libtrace/probe/plan/support.h"
#include "libtrace/probe/points/tracefs.h"

#define COMMON_FUNCTION "vfs_read"

/* Each returns NULL if the kind works in full, else what is missing, for the caller to free. */
typedef char *obstacle_finder(void);

static char *explain(int err, const char *source)
{
	if (err == -ENOTSUP)
		return mem__printf("the kernel has no %s", source);
	if ((err == -EACCES || err == -EPERM) && !privileges__have(CAP_SYS_ADMIN))
		return mem__printf("%s need CAP_SYS_ADMIN here", source);
	return mem__printf("%s are refused (%s)", source, strerror(-err));
}

static char *tracepoints_obstacle(void)
{
	OWNED_FD int tracefs = tracefs__open();

	return tracefs < 0
		       ? mem__strdup(
				 "tracefs cannot be read, so only whole names work, without fields")
		       : NULL;
}

static char *kernel_functions_obstacle(void)
{
	int err = support__try_kprobe(COMMON_FUNCTION);

	if (!err)
		return NULL;

	OWNED_MEM char *reason = explain(err, "kprobes");

	return mem__printf("%s, %s", reason,
			   support__try_trampoline(COMMON_FUNCTION)
				   ? "and fentry does not work"
				   : "so only one at a time works, by fentry");
}

static char *user_probes_obstacle(void)
{
	int err = support__has_multi_uprobes() ? 0 : support__try_uprobe();

	return err ? explain(err, "uprobes") : NULL;
}

void kinds_report__print(FILE *out)
{
	static const struct {
		const char *name;
		obstacle_finder *find;
	} kinds[] = {
		{ "tracepoints", tracepoints_obstacle },
		{ "kernel functions", kernel_functions_obstacle },
		{ "user functions", user_probes_obstacle },
		{ "USDT probes", user_probes_obstacle },
	};
	bool may_trace = privileges__have(CAP_SYS_ADMIN) ||
			 (privileges__have(CAP_BPF) && privileges__have(CAP_PERFMON));

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		OWNED_MEM char *obstacle =
			may_trace ? kinds[i].find()
				  : mem__strdup("they need CAP_BPF and CAP_PERFMON");

		host_report__row(out, kinds[i].name, !obstacle, obstacle);
	}
	fflush(out);
}

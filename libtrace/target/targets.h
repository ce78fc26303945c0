/* Which tasks a run measures. bpf/lib/target/filter.bpf.h is the kernel's side. */
#pragma once

#include "bpf/abi/target/filter.h"
#include "libtrace/base/table.h"
#include "libtrace/base/vec.h"
#include "libtrace/cli/cli.h"

struct id_list {
	VEC(uint32_t) ids;
};

/* A task must pass every test that is given. */
struct target_options {
	struct id_list tgids, tids;		     /* in the tool's own PID namespace */
	bool children;				     /* of tgids */
	const char *cgroup, *container, *pod, *unit; /* one at most */
	const char *comm;
	char **command;
	enum task_kind kind;
	bool include_idle;
};

cli_setter targets__set_ids;

#define OPT_TID(letter, options)                                                                   \
	CLI_OPTION(letter, "tid", "TID,...", targets__set_ids, &(options)->tids,                   \
		   "only these threads", .exclusive = (options))
/* BCC's letters for threads and cgroups differ by tool; 0 is none. */
#define OPTS_TARGET(options, tid_letter, cgroup_letter)                                            \
	OPTS_TARGET_WITH(options, cgroup_letter, OPT_TID(tid_letter, options))
/* The last argument is the row for --tid. */
#define OPTS_TARGET_WITH(options, cgroup_letter, ...)                                              \
	CLI_HEADING("Target (the whole system by default)"),                                       \
		CLI_OPTION('p', "pid", "PID,...", targets__set_ids, &(options)->tgids,             \
			   "only these processes", .exclusive = (options)),                        \
		CLI_FLAG(0, "children", &(options)->children,                                      \
			 "with -p, their descendants too, present and future"),                    \
		__VA_ARGS__,                                                                       \
		CLI_STRING(cgroup_letter, "cgroup", "PATH", &(options)->cgroup,                    \
			   "only this cgroup and its descendants",                                 \
			   .exclusive = &(options)->cgroup),                                       \
		CLI_STRING(0, "container", "NAME|ID", &(options)->container,                       \
			   "only this container, across restarts",                                 \
			   .exclusive = &(options)->cgroup),                                       \
		CLI_STRING(0, "pod", "[NAMESPACE/]NAME", &(options)->pod,                          \
			   "only this Kubernetes pod, across restarts",                            \
			   .exclusive = &(options)->cgroup),                                       \
		CLI_STRING(0, "unit", "NAME", &(options)->unit,                                    \
			   "only this systemd unit, across restarts",                              \
			   .exclusive = &(options)->cgroup),                                       \
		CLI_STRING(0, "comm", "NAME", &(options)->comm,                                    \
			   "only threads or processes with this name"),                            \
		CLI_COMMAND(&(options)->command, "run it, and trace it and its children",          \
			    .exclusive = (options)),                                               \
		CLI_REFUSED("cgroupmap", "PATH", "use --cgroup PATH"),                             \
		CLI_REFUSED("mntnsmap", "PATH", "use --cgroup PATH")
#define OPTS_TASK_KIND(options)                                                                    \
	CLI_CHOICE('u', "user-threads-only", &(options)->kind, TASKS_USER, "skip kernel threads",  \
		   .alias = "useronly"),                                                           \
		CLI_CHOICE('k', "kernel-threads-only", &(options)->kind, TASKS_KERNEL,             \
			   "skip user threads")

/* Whether the user named what to trace. */
bool targets__are_named(const struct target_options *options);

/* Whether --cgroup, --container, --pod or --unit was given. */
bool targets__are_cgroups(const struct target_options *options);

/* A set of uint32_t tgids, now: those in the cgroups, else under --children, else with the name. */
struct table targets__list_processes(const struct target_options *options);

/* BCC's banners write a list as "PIDs 1,2" in some tools and "PID [1, 2]" in others. */
enum id_list_style {
	IDS_PLAIN,
	IDS_BRACKETED,
};

/* Such as "all threads". The caller frees it. */
char *targets__describe(const struct target_options *options, enum id_list_style style);

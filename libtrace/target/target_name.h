/* What --container, --pod or --unit means: decided once, among what runs when the tool starts. */
#pragma once

#include "libtrace/target/services.h"
#include "libtrace/target/targets.h"

enum name_kind {
	NAME_CONTAINER,
	NAME_POD,
	NAME_UNIT,
	NAME_CONTAINER_ID,
};

struct target_name {
	enum name_kind kind;
	char *whole;
	char *realm; /* see cgroup_path.h: a namesake in another is a stranger */
};

/* Reports a name that is unknown or ambiguous. */
int target_name__resolve(struct target_name *name, const struct target_options *options,
			 const struct services *services);
void target_name__done(struct target_name *name);

/* If the cgroup bears the name, the top of the target's: itself, or its pod's. Else NULL. */
struct known_cgroup *target_name__match(const struct target_name *name,
					const struct services *services,
					struct known_cgroup *cgroup);

/* A set of uint32_t tgids, with no BPF. */
struct table target_name__list_processes(const struct target_options *options);

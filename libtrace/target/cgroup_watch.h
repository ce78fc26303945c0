/* The side of bpf/cgroup_watch.bpf.c in user space. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "bpf/abi/target/cgroup_watch.h"

struct cgroup_watch;

struct cgroup_watch_plan {
	uint32_t v1_hierarchies[2]; /* besides v2's; 0 for none */
	bool has_target;
	void (*on_event)(void *context, const struct cgroup_event *event);
	void *context;
};

/* Loads and attaches it. Reports its failure, and must be freed even then. */
int cgroup_watch__new(const struct cgroup_watch_plan *plan, struct cgroup_watch **ret_watch);
void cgroup_watch__free(struct cgroup_watch *watch);

/* Readable when events wait. */
int cgroup_watch__fd(const struct cgroup_watch *watch);
/* Handles those. Returns whether any were dropped since the last call. */
bool cgroup_watch__drain(struct cgroup_watch *watch);

/* The set of the target's cgroups, for other objects to share. */
int cgroup_watch__set_fd(const struct cgroup_watch *watch);
/* False if the set is full. */
bool cgroup_watch__admit(struct cgroup_watch *watch, uint64_t key);
void cgroup_watch__expel(struct cgroup_watch *watch, uint64_t key);
/* Whether the kernel is to admit the next cgroup that is made there. */
void cgroup_watch__expect(struct cgroup_watch *watch, uint64_t parent_key, const char *name,
			  bool is_expected);

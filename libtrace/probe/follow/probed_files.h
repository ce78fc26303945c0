/*
 * The files that one probe's name stands for in a followed target: each container has its own libc.
 * A file is added to the plan when a process is first seen to map it.
 */
#pragma once

#include "libtrace/probe/attach/attach.h"

struct probed_file {
	struct binary *binary; /* NULL if it cannot be probed */
	struct event_ids events;
	bool was_attached;
	bool is_wanted;	 /* set by whoever uses it, between two calls of probed_files__retire() */
	bool is_retired; /* closed, and its sites are free for another copy of the same build */
};

struct probed_files {
	struct attacher *attacher;
	struct probe_points *points;

	VEC(struct probed_file) all; /* the first is the one that the plan was made from */
	struct table by_identity;
	struct table by_mount_ns;
	bool has_warned;
};

/* With the first two members set. Reports its failure. */
int probed_files__start(struct probed_files *files);
void probed_files__done(struct probed_files *files);

/* The index of the file that a process has mapped, or -1. */
int probed_files__find_mapped(struct probed_files *files, uint32_t tgid, uint32_t mount_ns,
			      const struct procmaps *maps);
/* That of the file which a new program in the namespace is likely to map, or -1. */
int probed_files__guess(const struct probed_files *files, uint32_t mount_ns);
/* Lets go of the files that are no longer wanted, as those of containers that have ended. */
void probed_files__retire(struct probed_files *files);

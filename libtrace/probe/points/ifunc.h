/*
 * The symbol of an indirect function, such as strlen, is a resolver: code that picks a version for
 * the CPU as the file is loaded. It is the target's code, so it is read and never run.
 */
#pragma once

#include "libtrace/base/vec.h"
#include "libtrace/probe/points/binary.h"

/* A VEC of link-time addresses. */
struct ifunc_versions {
	uint64_t *items;
	size_t count, capacity;
};

struct ifunc_reader;

/* With `asks_process`, the binary's process is the only one that will be probed. Never NULL. */
struct ifunc_reader *ifunc_reader__new(const struct binary *binary, bool asks_process);
void ifunc_reader__free(struct ifunc_reader *reader);
DEFINE_OWNED(ifunc_reader, ifunc_reader__free)

/*
 * The version that the process has picked, if its GOT says; else all that the resolver can pick.
 * None if some may lie outside the file, as in the vDSO. The caller frees the list.
 */
struct ifunc_versions ifunc_reader__versions(struct ifunc_reader *reader, uint64_t resolver);

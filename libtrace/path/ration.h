/* Bounds the work of explaining. In a storm of slow spans, it keeps the worst and a fair sample. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "bpf/abi/path/trigger.h"

/* A span to explain, and those that it stands for, itself included. */
struct pick {
	struct trigger trigger;
	uint64_t count, ns;
};

/* All zeroes is a fresh one. */
struct ration {
	uint64_t paid_until_ns;
	struct pick worst, sample;
	unsigned short seed[3];
};

bool ration__allows(const struct ration *ration, uint64_t now_ns);
/* For a span that took so much CPU time to explain. */
/* search_ns is the part of cpu_ns that went to finding the path. */
void ration__charge(struct ration *ration, uint64_t cpu_ns, uint64_t search_ns, uint64_t now_ns);

/* A span's chance to be the sample goes with its length, so the sum by cause has no bias. */
void ration__put_by(struct ration *ration, const struct trigger *trigger);
/* Takes the worst and the sample of those put by. Returns how many it gave. */
size_t ration__take(struct ration *ration, struct pick picks[static 2]);

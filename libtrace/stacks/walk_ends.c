#include "libtrace/stacks/walk_ends.h"

#include <inttypes.h>
#include <stdio.h>

#include "libtrace/base/log.h"
#include "libtrace/kern/maps.h"

/* For each cause, a count of 20 digits and its name. */
#define TEXT_BYTES (WALK_ENDS * 48)

static const char *const causes[WALK_ENDS] = {
	[WALK_MORE] = "too deep",
	[WALK_ROOT] = "root",
	[WALK_STUCK] = "bad frame",
	[WALK_NO_MAPPING] = "no mapping",
	[WALK_NO_RULE] = "no rule",
	[WALK_UNREADABLE] = "failed read",
	[WALK_JIT_STUCK] = "bad JIT frame",
	[WALK_FULL] = "too long",
	[WALK_MISS] = "new code",
	[WALK_CHAIN_WHOLE] = "whole chain",
	[WALK_CHAIN_CUT] = "cut or missing chain",
};

static const char *describe(const struct walk_ends *ends, char text[TEXT_BYTES])
{
	int size = 0;

	for (int end = 0; end < WALK_ENDS; end++) {
		if (ends->counts[end])
			size += snprintf(text + size, TEXT_BYTES - size, "%s%s %" PRIu64,
					 size ? ", " : "", causes[end], ends->counts[end]);
	}
	return size ? text : "none";
}

void walk_ends__log(const struct walk_ends *in_user_space, const struct bpf_map *in_bpf)
{
	char bpf_text[TEXT_BYTES], user_text[TEXT_BYTES];
	struct walk_ends sums = {};

	if (!log_verbose)
		return;
	for (uint32_t index = 0; index < bpf_map__max_entries(in_bpf); index++)
		sums.counts[index % WALK_ENDS] += maps__sum_counter(in_bpf, index);
	log_debug("walks ended in BPF: %s; in user space: %s", describe(&sums, bpf_text),
		  describe(in_user_space, user_text));
}

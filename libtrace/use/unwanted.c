#include "libtrace/use/unwanted.h"

#include <bpf/bpf.h>
#include <string.h>
#include <sys/stat.h>

#include "libtrace/kern/features.h"

/* 0 if the kernel has none. */
static __u32 find_reason(void)
{
	OWNED_MEM struct btf_type *reasons = features__read_type("skb_drop_reason", BTF_KIND_ENUM);

	for (int i = 0; reasons && i < btf_vlen(reasons); i++) {
		const struct btf_enum *reason = &btf_enum(reasons)[i];

		if (strcmp(features__name(reason->name_off), "SKB_DROP_REASON_UNHANDLED_PROTO") ==
		    0)
			return (__u32)reason->val;
	}
	return 0;
}

bool unwanted__configure(struct unwanted_frames_bpf bpf)
{
	struct stat netns = {};
	__u32 reason = stat("/proc/self/ns/net", &netns) ? 0 : find_reason();

	*bpf.reason = reason;
	*bpf.netns = (__u32)netns.st_ino;
	bpf_program__set_autoload(bpf.on_drop, reason);
	return reason;
}

void unwanted__read(struct unwanted_frames_bpf bpf, struct counters *frames)
{
	int fd = bpf_map__fd(bpf.frames);
	struct interface_key key;
	uint64_t count;

	for (void *previous = NULL; !bpf_map_get_next_key(fd, previous, &key); previous = &key) {
		if (bpf_map_lookup_elem(fd, &key, &count))
			continue;

		struct counter_row row = { .count = 1, .values = { (double)count } };

		memcpy(row.name, key.name, sizeof(key.name));
		VEC_PUSH(&frames->rows, row);
	}
}

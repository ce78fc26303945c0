#include "libtrace/block/block.h"

#include <bpf/bpf.h>
#include <ctype.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/pool.h"
#include "libtrace/base/text.h"
#include "libtrace/kern/features.h"
#include "libtrace/block/blockdev.h"

#define OP_PREFIX "REQ_OP_"
#define KERNEL_MINOR_BITS 20
#define BLOCK_OP_COUNT 256
#define BLOCK_PREFIX_COUNT 9

struct block_layer {
	struct bpf_map *failures;
	struct block_abi abi;
	const char *op_names[BLOCK_OP_COUNT];
	__u32 prefix_flags[BLOCK_PREFIX_COUNT];
	struct pool strings;
};

static const struct {
	const char *enumerator, *name;
} prefixes[BLOCK_PREFIX_COUNT] = {
	{ "__REQ_NOWAIT", "NoWait" },
	{ "__REQ_BACKGROUND", "Background" },
	{ "__REQ_RAHEAD", "ReadAhead" },
	{ "__REQ_IDLE", "Idle" },
	{ "__REQ_NOMERGE", "NoMerge" },
	{ "__REQ_PRIO", "Priority" },
	{ "__REQ_FUA", "ForcedUnitAccess" },
	{ "__REQ_META", "Metadata" },
	{ "__REQ_SYNC", "Sync" },
};

static __u32 flag_named(const struct btf_type *bits, const char *name)
{
	for (int i = 0; i < btf_vlen(bits); i++) {
		const struct btf_enum *bit = &btf_enum(bits)[i];

		if (strcmp(features__name(bit->name_off), name) == 0 && (__u32)bit->val < 32)
			return 1U << bit->val;
	}
	return 0;
}

/* SECURE_ERASE becomes SecureErase. */
static const char *op_name(struct pool *strings, const char *enumerator)
{
	OWNED_MEM char *name = mem__alloc(strlen(enumerator) + 1, 1);
	char *end = name;

	if (strcmp(enumerator, "WRITE_ZEROES") == 0)
		return "WriteZeros"; /* as BCC spells it */
	for (const char *at = enumerator; *at; at++) {
		if (*at != '_')
			*end++ = (char)(at == enumerator || at[-1] == '_' ? *at : tolower(*at));
	}
	return pool__string(strings, name);
}

static int read_layer(struct block_layer *layer)
{
	if (!features__types())
		return 0; /* loading will explain */

	OWNED_MEM struct btf_type *ops = features__read_type("req_op", BTF_KIND_ENUM)
						 ?: features__read_type("req_opf", BTF_KIND_ENUM);
	OWNED_MEM struct btf_type *bits = features__read_type("req_flag_bits", BTF_KIND_ENUM);
	OWNED_MEM struct btf_type *states = features__read_type("rqf_flags", BTF_KIND_ENUM);

	if (!ops || !bits)
		return log_error(-ENOTSUP, "this kernel's BTF does not describe block requests");
	for (int i = 0; i < btf_vlen(ops); i++) {
		const char *name = features__name(btf_enum(ops)[i].name_off);
		__u32 op = (__u32)btf_enum(ops)[i].val;

		if (op < BLOCK_OP_COUNT && text__starts_with(name, OP_PREFIX))
			layer->op_names[op] = op_name(&layer->strings, name + strlen(OP_PREFIX));
		if (strcmp(name, OP_PREFIX "FLUSH") == 0)
			layer->abi.flush_op = op;
	}
	layer->abi.named_flags = BLOCK_OP_COUNT - 1;
	for (size_t i = 0; i < BLOCK_PREFIX_COUNT; i++) {
		layer->prefix_flags[i] = flag_named(bits, prefixes[i].enumerator);
		layer->abi.named_flags |= layer->prefix_flags[i];
	}
	layer->abi.preflush_flag = flag_named(bits, "__REQ_PREFLUSH");
	layer->abi.fua_flag = flag_named(bits, "__REQ_FUA");
	layer->abi.accounted_flag = states ? flag_named(states, "__RQF_IO_STAT") : 0;
	/* Stable kernels took the change for some tracepoints and not for others. */
	layer->abi.issue_argument = features__tracepoint_arguments("block_rq_issue") == 2;
	layer->abi.requeue_argument = features__tracepoint_arguments("block_rq_requeue") == 2;
	layer->abi.getrq_argument = features__tracepoint_arguments("block_getrq") == 3;
	layer->abi.merge_argument = features__tracepoint_arguments("block_bio_frontmerge") - 1;
	layer->abi.insert_argument = features__tracepoint_arguments("block_rq_insert") == 2;
	layer->abi.queue_argument = features__tracepoint_arguments("block_bio_queue") == 2;
	return 0;
}

char *block_layer__describe(const struct block_layer *layer, __u32 flags)
{
	char *text = mem__strdup(layer->op_names[flags % BLOCK_OP_COUNT] ?: "Unknown");

	for (size_t i = BLOCK_PREFIX_COUNT; i--;) {
		if (flags & layer->prefix_flags[i]) {
			OWNED_MEM char *rest = text;

			text = mem__printf("%s-%s", prefixes[i].name, rest);
		}
	}
	return text;
}

static void print_operation(const struct cell *cell, FILE *out)
{
	static const char *const letters[][2] = {
		{ "Read", "R" },  { "Write", "W" },   { "WriteZeros", "W" },  { "ZoneAppend", "W" },
		{ "Flush", "F" }, { "Discard", "D" }, { "SecureErase", "D" },
	};
	const struct block_layer *layer = cell->column->context;
	const char *name = layer->op_names[cell__number(cell) % BLOCK_OP_COUNT] ?: "";
	size_t i = 0;

	while (i < ARRAY_SIZE(letters) && strcmp(letters[i][0], name) != 0)
		i++;
	cell__print(cell, i < ARRAY_SIZE(letters) ? letters[i][1] : "N", out);
}

static void write_flags(const struct cell *cell, struct json *json)
{
	OWNED_MEM char *text = block_layer__describe(cell->column->context, cell__number(cell));

	json__string(json, cell->column->key, text);
}

const struct cell_type cell__block_flags = { .print = print_operation, .write = write_flags };

int block_target__find(const char *name, struct block_target *ret_target)
{
	struct blockdev device;
	int err = blockdev__find(name, &device);

	if (err == -ENOTBLK)
		return log_error(err, "%s is not a block device; lsblk lists them", name);
	if (err)
		return log_error(err, "no such disk: %s; lsblk lists them", name);
	*ret_target = (struct block_target){
		.first_sector = device.first_sector,
		.sector_count = device.sector_count,
		.device = major(device.disk) << KERNEL_MINOR_BITS | minor(device.disk),
		.takes_bios = device.kind == BLOCKDEV_BIOS || device.kind == BLOCKDEV_HANDS_ON_BIOS,
		.hands_on_bios = device.kind == BLOCKDEV_HANDS_ON_BIOS,
	};
	if (device.kind == BLOCKDEV_NVME_PATH || device.kind == BLOCKDEV_NVME_NAMESPACE)
		snprintf(ret_target->name, sizeof(ret_target->name), "%s", device.name);
	if (device.kind == BLOCKDEV_NVME_NAMESPACE)
		ret_target->path_at = strrchr(device.name, 'n') - device.name;
	return 0;
}

static void configure(struct block_bpf bpf, struct block_config config)
{
	bool bios = config.target.takes_bios;
	bool marks = !bios && (config.filter_tasks || config.wants_submitters),
	     creations = !bios && config.include_queued;
	bool has_io_start = creations && features__tracepoint_arguments("block_io_start") > 0;

	*bpf.config = config;
	bpf_program__set_autoload(bpf.on_create, has_io_start);
	bpf_program__set_autoload(bpf.on_insert, creations && !has_io_start);
	bpf_program__set_autoload(bpf.on_issue, !bios);
	bpf_program__set_autoload(bpf.on_requeue, !bios);
	bpf_program__set_autoload(bpf.on_complete, !bios);
	bpf_program__set_autoload(bpf.on_new_request, marks);
	bpf_program__set_autoload(bpf.on_front_merge, marks);
	bpf_program__set_autoload(bpf.on_bio_queue, bios);
	bpf_program__set_autoload(bpf.on_bio_complete, bios);
	bpf_program__set_autoload(bpf.on_complete_beneath, config.target.hands_on_bios);
	if (!marks)
		bpf_map__set_max_entries(bpf.marks, 1);
	if (!bios)
		bpf_map__set_max_entries(bpf.bio_timers, 1);
	if (!config.count_failures)
		bpf_map__set_max_entries(bpf.failures, 1);
}

static void release(void *self)
{
	struct block_layer *layer = self;

	pool__done(&layer->strings);
	free(layer);
}

struct block_layer *block_layer__new(struct session *session, struct block_bpf bpf,
				     struct block_config config)
{
	static const struct part part = { .free = release };
	struct block_layer *layer = session__own(session, &part, MEM_NEW(struct block_layer));
	int err = read_layer(layer);

	layer->failures = bpf.failures;
	config.abi = layer->abi;
	configure(bpf, config);
	errno = -err;
	return err ? NULL : layer;
}

uint64_t block_layer__failures(const struct block_layer *layer, const char *disk)
{
	char name[DISK_NAME_SIZE] = {};
	uint64_t count;

	memcpy(name, disk, strnlen(disk, sizeof(name) - 1));
	return bpf_map_lookup_elem(bpf_map__fd(layer->failures), name, &count) ? 0 : count;
}

/* Which disk a request or a bio is for, and whether the user chose it. */
#pragma once

#include "vmlinux/block.h"

#include "bpf/abi/block/block.h"
#include "bpf/lib/kern/loss.bpf.h"

/* From here on, operations are commands for the driver, which the kernel does not count as I/O. */
#define FIRST_PASSTHROUGH_OP 32

const volatile struct block_config config;

struct disk_name {
	char text[DISK_NAME_SIZE];
};

/* In assembly, or the compiler makes one load at a varying offset, which the verifier refuses. */
#define LOAD_ARGUMENT(arguments, index)                                                            \
	({                                                                                         \
		void *argument_;                                                                   \
		asm volatile("%0 = *(u64 *)(%1 + %2)"                                              \
			     : "=r"(argument_)                                                     \
			     : "r"(arguments), "i"(8 * (index)));                                  \
		argument_;                                                                         \
	})

static __always_inline void *argument_at(u64 *arguments, u32 index)
{
	if (index == 0)
		return LOAD_ARGUMENT(arguments, 0);
	if (index == 1)
		return LOAD_ARGUMENT(arguments, 1);
	return LOAD_ARGUMENT(arguments, 2);
}

static __always_inline struct gendisk *disk_of_request(struct request *request)
{
	struct request___before_5_17 *old = (void *)request;

	return bpf_core_field_exists(old->rq_disk) ? READ_TYPED(old, rq_disk)
						   : READ_TYPED(request, q, disk);
}

static __always_inline struct gendisk *disk_of_bio(struct bio *bio)
{
	struct bio___before_5_12 *old = (void *)bio;

	return bpf_core_field_exists(old->bi_disk) ? READ_TYPED(old, bi_disk)
						   : READ_TYPED(bio, bi_bdev, bd_disk);
}

static __always_inline u32 device_of(struct gendisk *disk)
{
	return (u32)READ_TYPED(disk, major) << MINORBITS | READ_TYPED(disk, first_minor);
}

static __always_inline bool is_flush(struct request *request)
{
	return (READ_TYPED(request, cmd_flags) & REQ_OP_MASK) == config.abi.flush_op;
}

static __always_inline struct disk_name name_of(struct gendisk *disk)
{
	struct disk_name name = {};

	bpf_core_read_str(name.text, sizeof(name.text), &disk->disk_name);
	return name;
}

static __always_inline bool has_target_name(struct gendisk *disk)
{
	struct disk_name name = name_of(disk);
	u32 path_at = config.target.path_at, matched = 0;

	for (u32 i = 0; i < DISK_NAME_SIZE; i++) {
		char letter = name.text[i];

		if (path_at && matched == path_at &&
		    (i == path_at ? letter == 'c' : letter >= '0' && letter <= '9' && i > path_at))
			continue;
		if (letter != config.target.name[matched++ % DISK_NAME_SIZE])
			return false;
		if (!letter)
			break;
	}
	return true;
}

static __always_inline bool is_target_disk(struct gendisk *disk)
{
	if (config.target.name[0])
		return has_target_name(disk);
	return !config.target.device || device_of(disk) == config.target.device;
}

static __always_inline bool is_on_target_disk(struct request *request)
{
	struct gendisk *disk = disk_of_request(request);

	return disk && (READ_TYPED(request, cmd_flags) & REQ_OP_MASK) < FIRST_PASSTHROUGH_OP &&
	       is_target_disk(disk);
}

static __always_inline bool is_target_sector(u64 sector)
{
	return !config.target.sector_count ||
	       sector - config.target.first_sector < config.target.sector_count;
}

/* A flush is of the whole disk. */
static __always_inline bool is_on_target_sectors(struct request *request)
{
	return is_target_sector(READ_TYPED(request, __sector)) || is_flush(request);
}

static __always_inline void count_unpaired(void)
{
	if (is_recording())
		loss_add(LOSS_UNPAIRED, 1);
}

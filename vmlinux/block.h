/* Block requests. A "___suffix" type is another release's layout. */
#pragma once

#include "vmlinux/task.h"

#define MINORBITS 20
#define SECTOR_SHIFT 9
#define REQ_OP_MASK 0xff

struct gendisk {
	int major;
	int first_minor;
	char disk_name[32];
} RELOCATED;

struct block_device {
	struct gendisk *bd_disk;
} RELOCATED;

struct blkcg {
	struct cgroup_subsys_state css;
} RELOCATED;

struct blkcg_gq {
	struct blkcg *blkcg;
} RELOCATED;

struct bvec_iter {
	u64 bi_sector;
	unsigned int bi_size;
} RELOCATED;

struct bio {
	struct bio *bi_next;
	void *bi_private;
	u8 bi_status;
	struct bvec_iter bi_iter;
	struct block_device *bi_bdev;
	unsigned int bi_opf;
	struct blkcg_gq *bi_blkg;
} RELOCATED;

struct bio___before_5_12 {
	struct gendisk *bi_disk;
} RELOCATED;

struct request_queue {
	struct gendisk *disk;
} RELOCATED;

struct request {
	struct request_queue *q;
	unsigned int cmd_flags;
	unsigned int rq_flags;
	unsigned int __data_len;
	u64 __sector;
	struct bio *bio;
	u64 start_time_ns;
	u64 io_start_time_ns;
} RELOCATED;

struct request___before_5_17 {
	struct gendisk *rq_disk;
} RELOCATED;

/*
 * Stands in for BPF cookies. A stub is a few instructions that leave a site's number in a per-CPU
 * map and jump to the real program, which is thus verified only once however many sites it has.
 * Each call returns a new descriptor or a negative errno.
 */
#pragma once

#include <linux/bpf.h>
#include <stdint.h>

/* What stubs jump through. It must stay open for as long as they are attached. */
int site_stub__new_target(int program_fd);
int site_stub__load(enum bpf_prog_type type, int site_map_fd, uint32_t site, int target_fd);

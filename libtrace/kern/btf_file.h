/*
 * --btf FILE, for a kernel that has no BTF of its own. The file gives CO-RE its offsets, but the
 * verifier stays without types: BTF tracepoints become raw ones, fields are read by helper, and
 * iterators are run step by step.
 */
#pragma once

#include <stdbool.h>

#define KERNEL_BTF_PATH "/sys/kernel/btf/vmlinux"

/* Call it before any object is opened. path may be NULL. Reports its failure. */
int btf_file__choose(const char *path);
/* NULL unless a file stands in for the kernel's own BTF. */
const char *btf_file__path(void);
bool btf_file__kernel_has_own(void);

/* Fails, and reports it, if the file describes some other kernel. */
int btf_file__check(void);

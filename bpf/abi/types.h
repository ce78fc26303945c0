/* Fixed-width types and sizes for headers that both BPF and user space include. */
#pragma once

#ifdef __bpf__
#include "vmlinux/types.h"
#else
#include <linux/types.h>
#include <stdbool.h>
#endif

#define COMM_SIZE 16

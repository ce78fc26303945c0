/* The bytes of a real, stripped Go program: tests/workloads/goroutines.go. */
#pragma once

#include <stddef.h>

/* The caller frees them. */
char *go_workload__load(size_t *ret_size);

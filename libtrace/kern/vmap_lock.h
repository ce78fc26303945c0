/* The lock that bpf/lib/kern/vmap_lock.bpf.h watches. */
#pragma once

#include <stdint.h>

/* Its address, or 0 if no read of user memory can take it, or the kernel does not tell. */
uint64_t vmap_lock__locate(void);

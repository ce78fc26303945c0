/* Builds tests/workloads/named.c in the scratch directory, and asks binutils what is where. */
#pragma once

#include "libtrace/sym/module.h"

/* Compiles it once, to named.o, on top of scratch__enter(). */
int named_file__prepare(void **state);

/* Opens a file in the scratch directory as if a process that has gone had mapped it. */
struct mapped_file named_file__mapping(const char *name);
struct module *named_file__open(struct modules *modules, const char *name);

/* Where objdump says that a function, or a stub such as "puts@plt", starts in the file. */
uint64_t named_file__offset(const char *name, const char *function);

/* The name of the one frame at an offset. */
const char *named_file__name_at(struct module *module, uint64_t offset);

/* From a cgroup's key to its service's name, for as long as a run may ask. */
#pragma once

#include "libtrace/io/labels.h"
#include "libtrace/sys/loop.h"

struct services;

/* Reports its failure, and must be freed even then. `fixed` is borrowed. */
int services__new(struct loop *loop, const struct labels *fixed, struct services **ret_services);
void services__free(struct services *services);

/* `service`, then the fixed ones. Good until the loop's next turn. */
struct labels services__labels(struct services *services, uint64_t key);

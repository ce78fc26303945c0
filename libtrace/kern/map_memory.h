/* Fits a BPF object's maps into the memory budget, before any of them is created. */
#pragma once

#include <bpf/libbpf.h>

/* Lowers the capacity of maps that grow on demand, or reports that there is no room to start. */
int map_memory__fit(const struct bpf_object *object);

/* Finds the user calls that will never end: an exception took them, or their thread is gone. */
#pragma once

#include <bpf/libbpf.h>

/*
 * Forgets them, and counts them as lost. Threads' stacks are looked at only if `is_final`. Returns
 * how many calls may still be under way.
 */
size_t abandoned_calls__collect(const struct bpf_object *object, bool is_final);

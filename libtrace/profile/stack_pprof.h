/* pprof's profile.proto, gzipped. docs/formats.md says how stacks map onto it. */
#pragma once

#include <stdio.h>

#include "libtrace/profile/stack_profile.h"

/* 0, or -ENOMEM if the compressor cannot start. */
int stack_pprof__write(const struct stack_profile *profile, FILE *out);

/* One JSON object per distinct stack of each thread. docs/formats.md lists the keys. */
#pragma once

#include <stdio.h>

#include "libtrace/profile/stack_profile.h"

void stack_json__write(const struct stack_profile *profile, const struct stack_style *style,
		       FILE *out);

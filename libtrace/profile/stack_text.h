/* Stacks over several lines, leaf first, as BCC's Python tools print them. */
#pragma once

#include <stdio.h>

#include "libtrace/profile/stack_profile.h"

/* Starts with the empty line that follows the banner. */
void stack_text__write(const struct stack_profile *profile, const struct stack_style *style,
		       FILE *out);

/* One line per stack: fields joined by ';', a space, and a whole number. */
#pragma once

#include <stdio.h>

#include "libtrace/profile/stack_profile.h"

void stack_folded__write(const struct stack_profile *profile, const struct stack_style *style,
			 FILE *out);

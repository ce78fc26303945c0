/* What a stack tool says at its end about the quality of its stacks and names. */
#pragma once

#include "libtrace/stacks/capture.h"

/* Warns of what left frames unnamed; a terminal also gets the shares of whole and named stacks. */
void stack_summary__print(struct stack_capture *capture, const struct stack_profile *profile);

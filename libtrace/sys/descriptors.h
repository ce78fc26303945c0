/* Living within the limit on open files, and knowing when it has cost something. */
#pragma once

#include <stdbool.h>

/* Whether enough are free to find and open one more file. */
bool descriptors__are_spare(void);

/* Notes a negative errno that says they ran out. Returns err. */
int descriptors__note(int err);
/* True once, if they ran out or have all but done so. */
bool descriptors__take_shortage(void);

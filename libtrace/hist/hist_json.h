#pragma once

#include <stdio.h>

#include "libtrace/hist/snapshot.h"

/* One line of JSON Lines, as docs/formats.md defines it. */
void hist_json__write(const struct snapshot *snapshot, FILE *out);

/* Lasting copies of frames, such that equal frames have one address. */
#pragma once

#include <stddef.h>

#include "libtrace/profile/frame.h"

/* Gives the one copy of those bytes, followed by a NUL, as a pool does. NULL if it has no room. */
typedef const void *bytes_keeper(void *context, const void *data, size_t size);

/* With its texts and its module. NULL if the frame or its name found no room. */
const struct frame *frame_copy__make(const struct frame *frame, bytes_keeper *keep, void *context);

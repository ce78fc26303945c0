#pragma once

#include "libtrace/runtime/runtime.h"

/* A struct runtime's format_name(), for the pieces that v8_name.h has copied. */
bool v8__format_name(const struct runtime_name *name, char text[RUNTIME_TEXT_BYTES]);

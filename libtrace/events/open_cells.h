/* Columns of a struct open_event, and its flags by name. */
#pragma once

#include "bpf/abi/calls/opensnoop.h"
#include "libtrace/cli/cli.h"
#include "libtrace/io/columns.h"

/* The whole path. JSON also gets "name", as it was given, where that differs. */
extern const struct cell_type cell__open_path;
/* Octal in text. A call that creates nothing has no mode. */
extern const struct cell_type cell__open_flags, cell__open_mode;

/* Adds a flag such as O_CREAT to a struct opensnoop_config. */
cli_setter open_flags__add;

/* BCC's -u. */
#pragma once

#include "libtrace/cli/cli.h"

cli_setter users__set_uid;

/* Stores the UID plus one, so that 0 is anyone. */
#define OPT_UID(uid_plus_one)                                                                      \
	CLI_OPTION('u', "uid", "USER", users__set_uid, CLI_DEST(uint32_t, uid_plus_one),           \
		   "only this real user, by number or name")

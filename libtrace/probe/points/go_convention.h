/* A Go program has functions of three calling conventions. */
#pragma once

#include "libtrace/probe/points/binary.h"
#include "libtrace/probe/values/arguments.h"

/* For the function that holds the address. False if the file does not tell. */
bool go_convention__find(const struct binary *binary, const char *symbol, uint64_t address,
			 enum calling_convention *ret_convention);

/* Turns the evidence into each resource's figures. */
#pragma once

#include "libtrace/use/checklist.h"
#include "libtrace/use/evidence.h"

void assess__all(const struct evidence *evidence, struct checklist *list);

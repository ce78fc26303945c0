/* The interpreter of DWARF's call frame instructions. */
#pragma once

#include "libtrace/unwind/canvas.h"
#include "libtrace/unwind/cfi_entry.h"

/* Paints the FDE's range. From a damaged or unknown instruction on, the rule is a dead end. */
void cfi_program__paint(const struct cfi_cie *cie, const struct cfi_fde *fde,
			struct canvas *canvas);

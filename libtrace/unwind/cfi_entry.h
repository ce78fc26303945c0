/*
 * The entries of .eh_frame and .debug_frame. An FDE describes one function; its CIE holds what
 * many functions share. Parsed entries point into the caller's bytes.
 */
#pragma once

#include "libtrace/unwind/canvas.h"
#include "libtrace/unwind/cursor.h"

enum cfi_format {
	CFI_EH_FRAME,
	CFI_DEBUG_FRAME,
};

/* Enough bytes for cfi_entry__size(). */
#define CFI_LENGTH_SIZE 12

struct cfi_entry {
	bool is_cie;
	uint64_t cie_address; /* of an FDE's CIE. The addresses of .debug_frame start at 0. */
	struct cursor body;
};

struct cfi_cie {
	uint64_t code_alignment;
	int64_t data_alignment;
	uint64_t return_column;
	uint8_t pointer_encoding;
	bool has_augmentation_data;
	bool is_signal_frame;
	struct cursor instructions;
};

struct cfi_fde {
	struct code_range range;
	bool has_landing_pads; /* code that only an exception leads to */
	struct cursor instructions;
};

/* The whole size of the entry that starts here, or 0 at a terminator. */
uint64_t cfi_entry__size(struct cursor bytes);

/* Each returns false for damaged or unknown data. */
bool cfi_entry__parse(struct cursor bytes, enum cfi_format format, struct cfi_entry *ret_entry);
bool cfi_cie__parse(const struct cfi_entry *entry, struct cfi_cie *ret_cie);
bool cfi_fde__parse(const struct cfi_entry *entry, const struct cfi_cie *cie,
		    struct cfi_fde *ret_fde);

/* The records of a PT_NOTE segment or an SHT_NOTE section. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct elf_note {
	const char *owner;
	uint32_t type;
	const uint8_t *data;
	size_t size;
};

struct elf_notes {
	const uint8_t *rest;
	size_t size;
	uint64_t alignment; /* the segment's or section's */
};

/* False at the end, or at the first damaged record. The note points into the caller's bytes. */
bool elf_notes__next(struct elf_notes *notes, struct elf_note *ret_note);

/* A static probe point. The addresses are link-time ones. */
struct usdt_note {
	uint64_t address, base, semaphore;
	const char *provider, *name, *operands;
};

/* False for a note of another kind, or a damaged one. The strings point into the note. */
bool elf_note__usdt(const struct elf_note *note, struct usdt_note *ret_usdt);

/* The GNU build-id among the notes, in hex, for the caller to free; or NULL. */
char *elf_notes__build_id(struct elf_notes notes);
/* The same from its bytes. NULL if there are too few or too many. */
char *elf_notes__hex_id(const uint8_t *id, size_t size);

/* Text that comes from untrusted processes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * Decodes the UTF-8 character at the start of a NUL-terminated string. Returns its length, or 0
 * for the terminator and for an invalid, overlong or surrogate sequence.
 */
size_t text__decode(const char *text, uint32_t *ret_character);

/* False for C0 and C1 controls, DEL, and the separators that some readers take as a line's end. */
bool text__is_printable(uint32_t character);

/* Replaces each byte of a control character or of invalid UTF-8 with '?', in place. */
void text__make_printable(char *text);

bool text__starts_with(const char *text, const char *prefix);
bool text__ends_with(const char *text, const char *suffix);

/* Code that is known by sight, and whose CFI is missing or misleads. */
#pragma once

#include "libtrace/unwind/canvas.h"
#include "libtrace/unwind/file_window.h"

/* Signal trampolines, clone(), the start of a context and the head of the PLT. */
void landmarks__paint(struct file_window *code, struct canvas *canvas);

/* The stub at the file's entry point, if it is one. A library's may be an ordinary function. */
void landmarks__paint_entry(struct file_window *code, uint64_t entry, struct canvas *canvas);

bool landmarks__is_signal_trampoline(const struct elf_file *file, uint64_t file_offset);

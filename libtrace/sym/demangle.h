/* From the linker's name of a function to the programmer's. */
#pragma once

/*
 * Cuts off, in place, a symbol version and what compilers append to their copies and pieces of a
 * function (".cold", ".isra.0", ".llvm.123"), so that all of its time is counted together.
 */
void demangle__trim(char *symbol);

/*
 * A C++ or Rust name with no hash, ABI tag or parameter list, for the caller to free. NULL with
 * errno EINVAL if the symbol is neither, or ETIME if it was built to keep the demangler busy.
 */
char *demangle__symbol(const char *symbol);

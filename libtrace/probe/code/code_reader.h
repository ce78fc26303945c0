/*
 * The functions and instructions of a file that is to be probed. A breakpoint inside an instruction
 * corrupts the target, so whatever is in doubt comes back as INSN_INVALID.
 */
#pragma once

#include "libtrace/elf/elf_file.h"
#include "libtrace/unwind/canvas.h"
#include "libtrace/unwind/insn.h"

struct instruction {
	uint64_t address, next;
	enum insn_flow flow;
	uint64_t target;     /* of a direct jump or call, else 0 */
	uint64_t reference;  /* an address that it may read as data, else 0 */
	bool is_indexed;     /* its reference is to a table */
	bool adds_registers; /* as a switch does to a table's entry, just before it jumps */
};

struct code_function {
	struct code_range range;
	bool is_go;
	bool has_landing_pads; /* code that no jump leads to: for an exception, or a Go panic */
};

struct code_reader;

/* Borrows the file. Never NULL. */
struct code_reader *code_reader__new(const struct elf_file *elf);
void code_reader__free(struct code_reader *reader);
DEFINE_OWNED(code_reader, code_reader__free)

/* The function around a link-time address, by Go's table, the CFI or the symbols' sizes. */
bool code_reader__function(struct code_reader *reader, uint64_t address,
			   struct code_function *ret_function);
struct instruction code_reader__decode(struct code_reader *reader, uint64_t address);
/* False where the CFI shows that the function has something on the stack. */
bool code_reader__may_be_frameless(struct code_reader *reader, uint64_t address);
/* Whether an instruction starts there, and the one before is a call. */
bool code_reader__follows_call(struct code_reader *reader, uint64_t address);

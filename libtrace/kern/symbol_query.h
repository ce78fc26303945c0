/*
 * Asks the kernel for one function at a time, which takes microseconds. To read /proc/kallsyms is
 * to have it format every symbol.
 */
#pragma once

#include "libtrace/base/owned.h"
#include "libtrace/sys/kallsyms.h"

struct symbol_query;

/* NULL before Linux 5.16, and wherever /proc/kallsyms would hide its addresses. */
struct symbol_query *symbol_query__new(void);
void symbol_query__free(struct symbol_query *query);
DEFINE_OWNED(symbol_query, symbol_query__free)

/*
 * As kallsyms__at(), but false means only that the file must be asked. The match's strings are
 * good until the next call.
 */
bool symbol_query__at(struct symbol_query *query, uint64_t address,
		      struct kallsyms_match *ret_match);
/* The address of the first symbol with just that name, or 0. */
uint64_t symbol_query__locate(struct symbol_query *query, const char *name);

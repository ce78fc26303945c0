/* The numbers by which BPF and raw stacks know modules, and how long each has been out of use. */
#pragma once

#include "libtrace/base/table.h"

struct module;

struct module_numbers {
	struct table by_number, by_module;
	struct module *vdso;
	uint32_t last;
	uint64_t round_began_ns;
};

void module_numbers__init(struct module_numbers *numbers, struct module *vdso, uint64_t now_ns);
void module_numbers__done(struct module_numbers *numbers);

/*
 * Counts as a use. Rules hold as long as a number does, so a file that could not be read at first
 * gets a second one. Gives MODULE_ANONYMOUS if none is left.
 */
uint32_t module_numbers__take(struct module_numbers *numbers, struct module *module,
			      bool is_readable, uint64_t now_ns, bool *ret_is_new);
void module_numbers__use(struct module_numbers *numbers, uint32_t number, uint64_t now_ns);
/* NULL for a number that stands for no file. */
struct module *module_numbers__find(const struct module_numbers *numbers, uint32_t number);
bool module_numbers__has(const struct module_numbers *numbers, const struct module *module);

/* Unused in this round, and before it for as long as it had been in use, or ten minutes. */
bool module_numbers__is_idle(const struct module_numbers *numbers, uint32_t number);
/* Withdraws the idle ones. A use brings one back. */
void module_numbers__begin_round(struct module_numbers *numbers, uint64_t now_ns);
bool module_numbers__is_withdrawn(const struct module_numbers *numbers, uint32_t number);
/* A number is given again only after all the others have been. */
void module_numbers__free_withdrawn(struct module_numbers *numbers,
				    void (*on_free)(void *context, uint32_t number), void *context);

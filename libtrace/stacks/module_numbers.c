#include "libtrace/stacks/module_numbers.h"

#include "bpf/abi/stacks/stacks.h"
#include "libtrace/base/clock.h"
#include "libtrace/base/macros.h"

#define LONGEST_REST_NS (600 * NSEC_PER_SEC)

struct module_key {
	const struct module *module;
	uint64_t is_readable;
};

struct entry {
	struct module *module;
	uint64_t first_used_ns, last_used_ns;
	bool is_readable, is_withdrawn;
};

void module_numbers__init(struct module_numbers *numbers, struct module *vdso, uint64_t now_ns)
{
	*numbers = (struct module_numbers){ .by_number = TABLE_OF(uint32_t, struct entry),
					    .by_module = TABLE_OF(struct module_key, uint32_t),
					    .vdso = vdso,
					    .round_began_ns = now_ns };
}

void module_numbers__done(struct module_numbers *numbers)
{
	table__done(&numbers->by_number);
	table__done(&numbers->by_module);
}

static struct entry *entry_of(const struct module_numbers *numbers, uint32_t number)
{
	return table__find(&numbers->by_number, &number);
}

uint32_t module_numbers__take(struct module_numbers *numbers, struct module *module,
			      bool is_readable, uint64_t now_ns, bool *ret_is_new)
{
	struct module_key key = { module, is_readable };
	const uint32_t *known = table__find(&numbers->by_module, &key);

	*ret_is_new = !known && numbers->by_number.count < MAX_MODULES - MODULE_FIRST_FILE;
	if (known)
		module_numbers__use(numbers, *known, now_ns);
	if (!*ret_is_new)
		return known ? *known : MODULE_ANONYMOUS;
	do
		numbers->last = (numbers->last + 1) % MAX_MODULES;
	while (numbers->last < MODULE_FIRST_FILE || entry_of(numbers, numbers->last));
	*(struct entry *)table__insert(&numbers->by_number, &numbers->last, NULL) =
		(struct entry){ module, now_ns, now_ns, .is_readable = is_readable };
	return *(uint32_t *)table__insert(&numbers->by_module, &key, NULL) = numbers->last;
}

void module_numbers__use(struct module_numbers *numbers, uint32_t number, uint64_t now_ns)
{
	struct entry *entry = entry_of(numbers, number);

	if (!entry)
		return;
	entry->last_used_ns = now_ns;
	entry->is_withdrawn = false;
}

struct module *module_numbers__find(const struct module_numbers *numbers, uint32_t number)
{
	const struct entry *entry = entry_of(numbers, number);

	return entry ? entry->module : number == MODULE_VDSO ? numbers->vdso : NULL;
}

bool module_numbers__has(const struct module_numbers *numbers, const struct module *module)
{
	return table__find(&numbers->by_module, &(struct module_key){ module, true }) ||
	       table__find(&numbers->by_module, &(struct module_key){ module, false });
}

bool module_numbers__is_idle(const struct module_numbers *numbers, uint32_t number)
{
	const struct entry *entry = entry_of(numbers, number);

	return entry && entry->last_used_ns + MIN(entry->last_used_ns - entry->first_used_ns,
						  LONGEST_REST_NS) <
				numbers->round_began_ns;
}

void module_numbers__begin_round(struct module_numbers *numbers, uint64_t now_ns)
{
	TABLE_FOR_EACH(&numbers->by_number, index) {
		struct entry *entry = table__value(&numbers->by_number, index);

		entry->is_withdrawn = module_numbers__is_idle(
			numbers, *(const uint32_t *)table__key(&numbers->by_number, index));
	}
	numbers->round_began_ns = now_ns;
}

bool module_numbers__is_withdrawn(const struct module_numbers *numbers, uint32_t number)
{
	const struct entry *entry = entry_of(numbers, number);

	return entry && entry->is_withdrawn;
}

void module_numbers__free_withdrawn(struct module_numbers *numbers,
				    void (*on_free)(void *context, uint32_t number), void *context)
{
	for (size_t index = numbers->by_number.count; index--;) {
		uint32_t number = *(const uint32_t *)table__key(&numbers->by_number, index);
		const struct entry *entry = table__value(&numbers->by_number, index);

		if (!entry->is_withdrawn)
			continue;
		on_free(context, number);
		table__remove(&numbers->by_module,
			      &(struct module_key){ entry->module, entry->is_readable });
		table__remove(&numbers->by_number, &number);
	}
}

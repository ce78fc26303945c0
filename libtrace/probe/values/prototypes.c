#include "libtrace/probe/values/prototypes.h"

#include <elf.h>
#include <stdio.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/mem.h"
#include "libtrace/kern/features.h"
#include "libtrace/sym/demangle.h"

#define MAX_TRAMPOLINE_ARGUMENTS 6

void prototypes__done(struct prototypes *prototypes)
{
	pool__done(&prototypes->names);
	table__done(&prototypes->ids);
	*prototypes = (struct prototypes){};
}

static const struct btf_type *find_prototype(struct prototypes *prototypes, const struct btf *btf,
					     const char *function)
{
	if (!prototypes->ids.key_size) {
		prototypes->ids = TABLE_OF(const char *, uint32_t);
		for (uint32_t id = 1; id < btf__type_cnt(btf); id++) {
			const struct btf_type *type = btf__type_by_id(btf, id);

			if (!btf_is_func(type))
				continue;

			const char *name = pool__string(&prototypes->names,
							btf__name_by_offset(btf, type->name_off));

			*(uint32_t *)table__insert(&prototypes->ids, &name, NULL) = type->type;
		}
	}

	const char *name = pool__string(&prototypes->names, function);
	const uint32_t *id = table__find(&prototypes->ids, &name);

	return id ? btf__type_by_id(btf, *id) : NULL;
}

static void name_type(const struct btf *btf, uint32_t id, char *text, size_t size)
{
	const struct btf_type *type = btf__type_by_id(btf, id);
	bool is_const = false;
	int stars = 0;

	for (; btf_is_ptr(type) || btf_is_mod(type); type = btf__type_by_id(btf, type->type)) {
		is_const = btf_kind(type) == BTF_KIND_CONST || (is_const && !btf_is_ptr(type));
		stars += btf_is_ptr(type);
	}

	const char *keyword = btf_is_struct(type) || btf_is_fwd(type) ? "struct "
			      : btf_is_union(type)		      ? "union "
			      : btf_is_any_enum(type)		      ? "enum "
								      : "";
	const char *name = btf_is_void(type)	     ? "void"
			   : btf_is_func_proto(type) ? "function"
						     : btf__name_by_offset(btf, type->name_off);

	snprintf(text, size, "%s%s%s%s%.*s", is_const ? "const " : "", keyword, name,
		 stars ? " " : "", stars, "****");
}

/* Returns false for a type that may take other than one integer register. */
static bool describe(const struct btf *btf, uint32_t id, struct probe_argument *argument)
{
	const struct btf_type *type = btf__type_by_id(btf, btf__resolve_type(btf, id));

	name_type(btf, id, argument->type, sizeof(argument->type));
	if (type && btf_is_ptr(type)) {
		argument->style = probe_argument__pointer_style(argument);
		return true;
	}
	if (!type || btf_is_float(type) || type->size > 8 || __builtin_popcount(type->size) != 1)
		return false;
	argument->fetch.size = type->size;
	/* Older BTF does not give an enum's sign, and C's default is int. */
	argument->fetch.is_signed =
		btf_is_int(type) ? btf_int_encoding(type) & BTF_INT_SIGNED : btf_is_enum(type);
	argument->style = argument->fetch.is_signed ? VALUE_SIGNED : VALUE_UNSIGNED;
	return true;
}

static void describe_plain(struct prototypes *prototypes, const char *function,
			   struct probe_arguments *arguments)
{
	const struct btf *btf = features__btf();
	const struct btf_type *prototype = btf ? find_prototype(prototypes, btf, function) : NULL;
	const char *problem = NULL;

	probe_arguments__of_convention(arguments, ARCH_ELF_MACHINE, CALLS_C);
	if (!prototype)
		return;
	arguments->are_declared = true;
	arguments->count = MIN(arguments->count, btf_vlen(prototype));
	if (!prototype->type)
		arguments->result = (struct probe_argument){ .type = "void" };
	else if (!describe(btf, prototype->type, &arguments->result))
		arguments->result.problem = problem = "the function returns a large value";
	for (size_t i = 0; i < arguments->count; i++) {
		const struct btf_param *parameter = &btf_params(prototype)[i];
		struct probe_argument *argument = &arguments->items[i];

		snprintf(argument->name, sizeof(argument->name), "%s",
			 btf__name_by_offset(btf, parameter->name_off));
		if (!parameter->type)
			strcpy(argument->type, "...");
		else if (!describe(btf, parameter->type, argument))
			problem = "it is, or comes after, a large value";
		argument->problem = problem;
	}
}

void prototypes__describe(struct prototypes *prototypes, const char *function,
			  struct probe_arguments *arguments)
{
	OWNED_MEM char *plain = mem__strdup(function);

	demangle__trim(plain);
	describe_plain(prototypes, plain, arguments);
	probe_arguments__note_clone(
		arguments, function,
		"the kernel's BTF does not say where a clone has its arguments");
}

bool probe_arguments__fit_trampoline(const struct probe_arguments *arguments)
{
	const struct probe_argument *last =
		&arguments->items[arguments->count ? arguments->count - 1 : 0];

	return arguments->are_declared && !arguments->clone &&
	       arguments->count <= MAX_TRAMPOLINE_ARGUMENTS && !arguments->result.problem &&
	       !last->problem && strcmp(last->type, "...") != 0;
}

void probe_arguments__move_to_trampoline(struct probe_arguments *arguments)
{
	for (size_t i = 0; i < arguments->count; i++)
		arguments->items[i].fetch.offset = i * sizeof(uint64_t);
	arguments->result.fetch.offset = arguments->count * sizeof(uint64_t);
}

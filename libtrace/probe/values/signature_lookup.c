/* Reads signatures through libdw, in signature_worker's process. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <errno.h>
#include <string.h>

#include "libtrace/base/sorted.h"
#include "libtrace/base/macros.h"
#include "libtrace/base/mem.h"
#include "libtrace/probe/values/signature.h"

#define MAX_ORIGINS 8
#define MAX_NESTING 64

struct walk {
	const uint64_t *addresses;
	size_t count;
	bool *are_found;
	signature_visitor *visit;
	bool is_from_llvm;
};

static bool follow(Dwarf_Die *die, unsigned int name, Dwarf_Die *ret_die)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr_integrate(die, name, &attribute), ret_die);
}

static uint64_t number_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number;

	return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number) ? 0 : number;
}

/* The entry that was written for the source, of which this one is a compiled instance. */
static Dwarf_Die origin_of(Dwarf_Die die)
{
	for (int i = 0; i < MAX_ORIGINS && dwarf_hasattr(&die, DW_AT_abstract_origin); i++)
		follow(&die, DW_AT_abstract_origin, &die);
	return die;
}

static enum parameter_kind kind_of_number(Dwarf_Die *type)
{
	switch (number_of(type, DW_AT_encoding)) {
	case DW_ATE_boolean:
	case DW_ATE_unsigned:
	case DW_ATE_unsigned_char:
	case DW_ATE_UTF:
		return KIND_UNSIGNED;
	case 0: /* an enum of old */
	case DW_ATE_signed:
	case DW_ATE_signed_char:
		return KIND_SIGNED;
	case DW_ATE_float:
		return KIND_FLOAT;
	default:
		return KIND_COMPOUND;
	}
}

static void read_type(Dwarf_Die *die, struct parameter *parameter)
{
	Dwarf_Die type, underlying;

	if (!follow(die, DW_AT_type, &type) || dwarf_peel_type(&type, &type))
		return;
	if (dwarf_tag(&type) == DW_TAG_enumeration_type && follow(&type, DW_AT_type, &underlying))
		dwarf_peel_type(&underlying, &type);

	int tag = dwarf_tag(&type), size = dwarf_bytesize(&type);

	parameter->kind = KIND_COMPOUND;
	if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
	    tag == DW_TAG_rvalue_reference_type) {
		parameter->kind = KIND_POINTER;
		parameter->size = sizeof(uint64_t);
	} else if (tag == DW_TAG_unspecified_type) {
		parameter->kind = KIND_UNKNOWN;
	} else if ((tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type) &&
		   (size == 1 || size == 2 || size == 4 || size == 8)) {
		parameter->kind = kind_of_number(&type);
		parameter->size = size;
	}
}

static void place_at(struct parameter *parameter, enum parameter_place place, uint64_t number)
{
	parameter->place = place;
	parameter->number = number;
}

/* Any other base, such as clang's %rsp, holds only once the prologue has run. */
static bool has_frame_of_caller(Dwarf_Die *function)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *ops;
	size_t count;

	return !dwarf_getlocation(dwarf_attr(function, DW_AT_frame_base, &attribute), &ops,
				  &count) &&
	       count == 1 && ops->atom == DW_OP_call_frame_cfa;
}

static void read_register(const Dwarf_Op *op, struct parameter *parameter)
{
	if (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31)
		place_at(parameter, PLACE_REGISTER, op->atom - DW_OP_reg0);
}

/* An operation that gives the value itself. */
static void read_value(Dwarf_Attribute *location, Dwarf_Op *op, struct parameter *parameter)
{
	Dwarf_Attribute inner;
	Dwarf_Addr address;
	size_t count;

	if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31) {
		place_at(parameter, PLACE_CONSTANT, op->atom - DW_OP_lit0);
	} else if (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts) {
		place_at(parameter, PLACE_CONSTANT, op->number);
	} else if (op->atom == DW_OP_addr) {
		place_at(parameter, PLACE_ADDRESS, op->number);
	} else if (dwarf_getlocation_attr(location, op, &inner)) {
		return;
	} else if (op->atom == DW_OP_addrx && !dwarf_formaddr(&inner, &address)) {
		place_at(parameter, PLACE_ADDRESS, address);
	} else if ((op->atom == DW_OP_entry_value || op->atom == DW_OP_GNU_entry_value) &&
		   !dwarf_getlocation(&inner, &op, &count) && count == 1) {
		read_register(op, parameter);
	}
}

static void read_place(Dwarf_Die *function, Dwarf_Die *die, uint64_t entry,
		       struct parameter *parameter)
{
	Dwarf_Addr base, start, end;
	Dwarf_Attribute attribute;
	Dwarf_Word constant;
	Dwarf_Op *ops;
	size_t count;

	if (!dwarf_formudata(dwarf_attr(die, DW_AT_const_value, &attribute), &constant))
		place_at(parameter, PLACE_CONSTANT, constant);
	if (!dwarf_attr(die, DW_AT_location, &attribute))
		return;
	parameter->place = PLACE_LATER;
	for (ptrdiff_t at = 0;
	     (at = dwarf_getlocations(&attribute, at, &base, &start, &end, &ops, &count)) > 0;) {
		/* An empty range has what came in, if a first statement changes it with no code. */
		if (entry < start || (entry >= end && entry != start))
			continue;
		parameter->place = PLACE_UNKNOWN;
		if (count == 2 && ops[1].atom == DW_OP_stack_value)
			read_value(&attribute, ops, parameter);
		else if (count == 1 && ops->atom == DW_OP_fbreg && (int64_t)ops->number >= 0 &&
			 has_frame_of_caller(function))
			place_at(parameter, PLACE_STACK, ops->number);
		else if (count == 1)
			read_register(ops, parameter);
		return;
	}
}

struct parameter_list {
	Dwarf_Die dies[SIGNATURE_MAX_PARAMETERS];
	size_t count;
};

// NOLINTNEXTLINE(misc-no-recursion): one level, into a template's pack
static void list_parameters(Dwarf_Die *parent, struct parameter_list *list, bool is_pack)
{
	Dwarf_Die die;

	for (int end = dwarf_child(parent, &die); !end; end = dwarf_siblingof(&die, &die)) {
		if (dwarf_tag(&die) == DW_TAG_GNU_formal_parameter_pack && !is_pack)
			list_parameters(&die, list, true);
		if (dwarf_tag(&die) == DW_TAG_formal_parameter &&
		    list->count < ARRAY_SIZE(list->dies))
			list->dies[list->count++] = die;
	}
}

static Dwarf_Die *instance_of(const Dwarf_Die *declared, struct parameter_list *compiled)
{
	for (size_t i = 0; i < compiled->count; i++) {
		if (origin_of(compiled->dies[i]).addr == declared->addr)
			return &compiled->dies[i];
	}
	return NULL;
}

/* gcc declares these for every form of a constructor, though only some forms take them. */
static bool is_optional(Dwarf_Die *parameter)
{
	const char *name = dwarf_diename(parameter) ?: "";

	return !strcmp(name, "__in_chrg") || !strcmp(name, "__vtt_parm");
}

/* A clone lists its parameters in another order than the source, and may leave some out. */
static void read_signature(Dwarf_Die *function, uint64_t entry, struct signature *signature)
{
	struct parameter_list declared = {}, compiled = {};
	Dwarf_Die origin = origin_of(*function);

	signature->is_marked_changed =
		number_of(function, DW_AT_calling_convention) == DW_CC_nocall;
	read_type(function, &signature->result);
	list_parameters(&origin, &declared, false);
	list_parameters(function, &compiled, false);
	for (Dwarf_Die *die = declared.dies; die < declared.dies + declared.count; die++) {
		Dwarf_Die *instance = instance_of(die, &compiled);

		if (!instance && is_optional(die))
			continue;

		struct parameter *parameter = &signature->parameters[signature->count++];

		read_type(die, parameter);
		if (instance)
			read_place(function, instance, entry, parameter);
	}
}

/* The index of the first address that is not below this one. */
static size_t first_from(const struct walk *walk, uint64_t address)
{
	return address ? sorted__count_up_to(walk->addresses, walk->count, sizeof(address),
					     address - 1)
		       : 0;
}

static void offer_function(struct walk *walk, Dwarf_Die *function)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;) {
		size_t index = first_from(walk, start);

		if (index == walk->count || walk->addresses[index] != start ||
		    walk->are_found[index])
			continue;

		struct signature signature = { true, .is_from_llvm = walk->is_from_llvm };

		read_signature(function, start, &signature);
		walk->are_found[index] = true;
		walk->visit(index, &signature);
	}
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_NESTING
static void offer_children(struct walk *walk, Dwarf_Die *parent, int depth)
{
	Dwarf_Die die;

	if (depth > MAX_NESTING)
		return;
	for (int end = dwarf_child(parent, &die); !end; end = dwarf_siblingof(&die, &die)) {
		if (dwarf_tag(&die) == DW_TAG_subprogram)
			offer_function(walk, &die);
		offer_children(walk, &die, depth + 1);
	}
}

static bool holds_any(const struct walk *walk, Dwarf_Die *unit)
{
	Dwarf_Addr base, start, end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(unit, at, &base, &start, &end)) > 0;) {
		if (first_from(walk, start) < first_from(walk, end))
			return true;
	}
	return false;
}

bool signatures__walk(int fd, int supplement_fd, const uint64_t *addresses, size_t count,
		      signature_visitor *visit)
{
	OWNED_MEM bool *are_found = mem__alloc(count, sizeof(bool));
	struct walk walk = { addresses, count, are_found, .visit = visit };
	Dwarf_Attribute attribute;
	Dwarf_Die die;

	errno = 0;

	Dwarf *dwarf = dwarf_begin(fd, DWARF_C_READ);

	if (dwarf && supplement_fd >= 0)
		dwarf_setalt(dwarf, dwarf_begin(supplement_fd, DWARF_C_READ));
	/* libdw passes over a section that it has no room to unpack. */
	if (!dwarf || errno == ENOMEM)
		return false;
	for (Dwarf_CU *unit = NULL; !dwarf_get_units(dwarf, unit, &unit, NULL, NULL, &die, NULL);) {
		if (!holds_any(&walk, &die))
			continue;
		/* rustc calls itself "clang LLVM (rustc version ...)". */
		walk.is_from_llvm =
			strstr(dwarf_formstring(dwarf_attr(&die, DW_AT_producer, &attribute)) ?: "",
			       "clang");
		offer_children(&walk, &die, 0);
	}
	return true;
}

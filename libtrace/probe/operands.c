/* Arguments in registers and memory. A register is known by its offset in struct pt_regs. */
#include <ctype.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/probe/arguments.h"

enum x86_register {
	R15,
	R14,
	R13,
	R12,
	BP,
	BX,
	R11,
	R10,
	R9,
	R8,
	AX,
	CX,
	DX,
	SI,
	DI,
	IP = 16,
	SP = 19
};

#define ARM64_SP 31
#define WORD 8
#define STACK_ARGUMENTS 6

static struct probe_fetch in_register(unsigned int number)
{
	return (struct probe_fetch){ .source = SOURCE_CONTEXT,
				     .offset = number * WORD,
				     .size = WORD };
}

void probe_arguments__of_convention(struct probe_arguments *arguments, uint16_t machine,
				    enum calling_convention convention)
{
	static const uint8_t x86_c[] = { DI, SI, DX, CX, R8, R9 };
	static const uint8_t x86_go[] = { AX, BX, CX, DI, SI, R8, R9, R10, R11 };
	bool is_x86 = machine == EM_X86_64, is_go = convention == CALLS_GO;
	size_t in_registers = is_x86 ? (is_go ? sizeof(x86_go) : sizeof(x86_c)) : (is_go ? 16 : 8);

	*arguments = (struct probe_arguments){ .result.fetch = in_register(is_x86 ? AX : 0) };
	for (size_t i = 0; i < in_registers; i++)
		arguments->items[arguments->count++].fetch =
			in_register(is_x86 ? (is_go ? x86_go : x86_c)[i] : i);
	for (int64_t i = 0; !is_go && i < STACK_ARGUMENTS; i++) {
		struct probe_fetch *fetch = &arguments->items[arguments->count++].fetch;

		*fetch = in_register(is_x86 ? SP : ARM64_SP);
		fetch->source = SOURCE_MEMORY;
		/* x86's call has pushed the return address. */
		fetch->displacement = (i + is_x86) * WORD;
	}
}

static bool skip(const char **at, char wanted)
{
	*at += strspn(*at, " ");
	if (**at != wanted)
		return false;
	(*at)++;
	return true;
}

static bool take_number(const char **at, int64_t *ret_number)
{
	char *end;
	uint64_t number = strtoull(*at, &end, 0);

	if (end == *at)
		return false;
	*at = end;
	*ret_number = (int64_t)number;
	return true;
}

static void take_word(const char **at, const char *extra, char *word, size_t size)
{
	size_t length = 0;

	for (; isalnum((unsigned char)**at) || (**at && strchr(extra, **at)); (*at)++) {
		if (length + 1 < size)
			word[length++] = **at;
	}
	word[length] = '\0';
}

static bool take_x86_register(const char **at, uint16_t *ret_offset)
{
	static const char *const names[] = {
		[R15] = " r15 r15d r15w r15b ",
		[R14] = " r14 r14d r14w r14b ",
		[R13] = " r13 r13d r13w r13b ",
		[R12] = " r12 r12d r12w r12b ",
		[R11] = " r11 r11d r11w r11b ",
		[R10] = " r10 r10d r10w r10b ",
		[R9] = " r9 r9d r9w r9b ",
		[R8] = " r8 r8d r8w r8b ",
		[AX] = " rax eax ax al ah ",
		[BX] = " rbx ebx bx bl bh ",
		[CX] = " rcx ecx cx cl ch ",
		[DX] = " rdx edx dx dl dh ",
		[SI] = " rsi esi si sil ",
		[DI] = " rdi edi di dil ",
		[BP] = " rbp ebp bp bpl ",
		[SP] = " rsp esp sp spl ",
		[IP] = " rip ",
	};
	char word[8], spaced[sizeof(word) + 2];

	if (!skip(at, '%'))
		return false;
	take_word(at, "", word, sizeof(word));
	snprintf(spaced, sizeof(spaced), " %s ", word);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (names[i] && strstr(names[i], spaced)) {
			*ret_offset = i * WORD + (word[1] == 'h');
			return true;
		}
	}
	return false;
}

struct symbol_lookup {
	usdt_symbol_finder *find;
	void *context;
};

/* A sum of numbers and at most one symbol, such as "-8" or "16+table". */
static bool take_x86_displacement(const char **at, const struct symbol_lookup *lookup,
				  struct probe_fetch *fetch, bool *ret_has_symbol)
{
	while (**at != '(') {
		char symbol[512];
		int64_t term;

		skip(at, '+');
		if (!take_number(at, &term)) {
			take_word(at, "_.$", symbol, sizeof(symbol));
			if (!*symbol || *ret_has_symbol ||
			    !lookup->find(lookup->context, symbol, &term))
				return false;
			*ret_has_symbol = true;
		}
		fetch->displacement = (int64_t)((uint64_t)fetch->displacement + (uint64_t)term);
	}
	return skip(at, '(');
}

static bool take_x86_operand(const char **at, const struct symbol_lookup *lookup,
			     struct probe_fetch *fetch)
{
	bool has_symbol = false;
	int64_t scale = 1, number;

	if (skip(at, '$')) {
		fetch->source = SOURCE_CONSTANT;
		return take_number(at, &number) && (fetch->displacement = number, true);
	}
	fetch->source = **at == '%' ? SOURCE_CONTEXT : SOURCE_MEMORY;
	if (**at == '%')
		return take_x86_register(at, &fetch->offset);
	/* A probe's program sees %rip at the probe, which is what a symbol's distance is from. */
	if (!take_x86_displacement(at, lookup, fetch, &has_symbol) ||
	    !take_x86_register(at, &fetch->offset) || has_symbol != (fetch->offset == IP * WORD))
		return false;
	if (skip(at, ',')) {
		if (!take_x86_register(at, &fetch->index_offset) ||
		    (skip(at, ',') && !take_number(at, &scale)) || scale < 1 || scale > WORD)
			return false;
		fetch->scale = scale;
	}
	return skip(at, ')');
}

static bool take_arm64_register(const char **at, uint16_t *ret_offset)
{
	const char *rest = *at + strspn(*at, " ");
	char word[8], *end;

	take_word(&rest, "", word, sizeof(word));

	bool is_numbered = (word[0] == 'x' || word[0] == 'w') && isdigit((unsigned char)word[1]);
	unsigned long number = is_numbered ? strtoul(word + 1, &end, 10) : ARM64_SP;

	if (is_numbered ? *end || number >= ARM64_SP : strcmp(word, "sp") != 0)
		return false;
	*at = rest;
	*ret_offset = number * WORD;
	return true;
}

static bool take_arm64_number(const char **at, struct probe_fetch *fetch)
{
	int64_t number;

	skip(at, '#');
	if (!take_number(at, &number))
		return false;
	fetch->displacement = number;
	return true;
}

static bool take_arm64_operand(const char **at, struct probe_fetch *fetch)
{
	if (!skip(at, '[')) {
		bool is_register = take_arm64_register(at, &fetch->offset);

		fetch->source = is_register ? SOURCE_CONTEXT : SOURCE_CONSTANT;
		return is_register || take_arm64_number(at, fetch);
	}
	fetch->source = SOURCE_MEMORY;
	if (!take_arm64_register(at, &fetch->offset))
		return false;
	if (skip(at, ',')) {
		fetch->scale = take_arm64_register(at, &fetch->index_offset);
		if (!fetch->scale && !take_arm64_number(at, fetch))
			return false;
	}
	return skip(at, ']');
}

static bool parse_operand(const char *at, uint16_t machine, const struct symbol_lookup *lookup,
			  struct probe_argument *argument)
{
	struct probe_fetch *fetch = &argument->fetch;
	int64_t size = WORD;

	if (strchr(at, '@') && (!take_number(&at, &size) || !skip(&at, '@')))
		return false;
	if (size < -WORD || size > WORD || __builtin_popcountll(llabs(size)) != 1)
		return false;
	fetch->is_signed = size < 0;
	fetch->size = llabs(size);
	argument->style = fetch->is_signed ? VALUE_SIGNED : VALUE_UNSIGNED;
	snprintf(argument->type, sizeof(argument->type), "%c%d", fetch->is_signed ? 's' : 'u',
		 fetch->size * 8);
	return (machine == EM_X86_64 ? take_x86_operand(&at, lookup, fetch)
				     : take_arm64_operand(&at, fetch)) &&
	       !*at;
}

/* Operands end at a space, unless that is between brackets. */
static size_t operand_length(const char *text)
{
	size_t length = 0;

	for (bool enclosed = false; text[length] && (enclosed || text[length] != ' '); length++) {
		if (strchr("[()]", text[length]))
			enclosed = text[length] == '[' || text[length] == '(';
	}
	return length;
}

void probe_arguments__of_usdt(struct probe_arguments *arguments, uint16_t machine,
			      const char *operands, usdt_symbol_finder *find_symbol, void *context)
{
	struct symbol_lookup lookup = { find_symbol, context };

	*arguments = (struct probe_arguments){ .are_declared = true };
	while (*(operands += strspn(operands, " ")) && arguments->count < MAX_ARGUMENTS) {
		struct probe_argument *argument = &arguments->items[arguments->count++];
		size_t length = operand_length(operands);
		char operand[640];

		snprintf(operand, sizeof(operand), "%.*s", (int)MIN(length, sizeof(operand)),
			 operands);
		if (length >= sizeof(operand) ||
		    !parse_operand(operand, machine, &lookup, argument))
			argument->problem =
				"it is floating-point, or is found through a symbol that is missing";
		operands += length;
	}
}

/* Arguments in registers and memory. A register is known by its offset in struct pt_regs. */
#include <ctype.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"
#include "libtrace/probe/values/arguments.h"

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
#define ARM64_PC 32
#define WORD 8
#define STACK_ARGUMENTS 6
#define GO_STACK_WORDS 16
#define UNKNOWN_FORM "its place is written in an unknown form"

static struct probe_fetch in_register(unsigned int number)
{
	return (struct probe_fetch){ .source = SOURCE_CONTEXT,
				     .offset = number * WORD,
				     .size = WORD };
}

bool probe_fetch__of_dwarf_register(struct probe_fetch *fetch, uint16_t machine, uint64_t number)
{
	static const uint8_t x86[] = { [1] = DX, [2] = CX, [4] = SI, [5] = DI, [8] = R8, [9] = R9 };

	if (machine == EM_X86_64 ? number >= sizeof(x86) || !x86[number] : number >= 8)
		return false;
	*fetch = in_register(machine == EM_X86_64 ? x86[number] : number);
	return true;
}

struct probe_fetch probe_fetch__of_stack(uint16_t machine, int64_t offset)
{
	struct probe_fetch fetch = in_register(machine == EM_X86_64 ? SP : ARM64_SP);

	fetch.source = SOURCE_MEMORY;
	/* x86's call has pushed the return address. */
	fetch.displacement = (int64_t)((uint64_t)offset + (machine == EM_X86_64 ? WORD : 0));
	return fetch;
}

struct probe_fetch probe_fetch__of_distance(uint16_t machine, int64_t distance)
{
	struct probe_fetch fetch = in_register(machine == EM_X86_64 ? IP : ARM64_PC);

	fetch.source = SOURCE_ADDRESS;
	fetch.displacement = distance;
	return fetch;
}

void probe_arguments__of_convention(struct probe_arguments *arguments, uint16_t machine,
				    enum calling_convention convention)
{
	static const uint8_t x86_c[] = { DI, SI, DX, CX, R8, R9 };
	static const uint8_t x86_go[] = { AX, BX, CX, DI, SI, R8, R9, R10, R11 };
	bool is_x86 = machine == EM_X86_64, is_go = convention == CALLS_GO;
	size_t in_registers = is_x86 ? (is_go ? sizeof(x86_go) : sizeof(x86_c)) : (is_go ? 16 : 8);

	*arguments = (struct probe_arguments){ .result.fetch = in_register(is_x86 ? AX : 0) };
	if (convention == CALLS_GO_STACK) {
		arguments->result.obstacle = "this Go function leaves its result on the stack";
		/* On arm64 the first word is kept for the link register. */
		for (int64_t i = 0; i < GO_STACK_WORDS; i++)
			arguments->items[arguments->count++].fetch =
				probe_fetch__of_stack(machine, (i + !is_x86) * WORD);
		return;
	}
	for (size_t i = 0; i < in_registers; i++)
		arguments->items[arguments->count++].fetch =
			in_register(is_x86 ? (is_go ? x86_go : x86_c)[i] : i);
	for (int64_t i = 0; !is_go && i < STACK_ARGUMENTS; i++)
		arguments->items[arguments->count++].fetch =
			probe_fetch__of_stack(machine, i * WORD);
}

bool probe_arguments__note_clone(struct probe_arguments *arguments, const char *symbol,
				 const char *obstacle)
{
	/* Others, such as .lto_priv.0 and .llvm.123, only keep a static function's name unique. */
	static const struct {
		const char *suffix;
		bool keeps_result;
	} kinds[] = { { ".constprop.", true },	  { ".clone.", true },	 { ".isra.", false },
		      { ".specialized.", false }, { ".argprom", false }, { ".argelim", false } };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (!strstr(symbol, kinds[i].suffix))
			continue;
		arguments->clone = symbol;
		if (!kinds[i].keeps_result)
			arguments->result.obstacle = RESULT_MAY_BE_REMOVED;
	}
	for (size_t i = 0; arguments->clone && i < arguments->count; i++)
		arguments->items[i].obstacle = obstacle;
	return arguments->clone;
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

struct operand {
	const char *at;
	const struct usdt_site *site;
	struct probe_fetch *fetch;
	enum symbol_form form; /* of a symbol with no suffix */
	bool has_address;      /* the displacement holds one */
	const char *obstacle;
};

static bool take_symbol(struct operand *operand, int64_t *ret_value)
{
	enum symbol_form form = operand->form;
	char symbol[512], suffix[16];
	uint64_t value;

	take_word(&operand->at, "_.$", symbol, sizeof(symbol));
	if (!*symbol)
		return false;
	if (skip(&operand->at, '@')) {
		take_word(&operand->at, "", suffix, sizeof(suffix));
		if (strcasecmp(suffix, "tpoff") != 0 && strcasecmp(suffix, "dtpoff") != 0)
			return false;
		form = tolower(*suffix) == 't' ? SYMBOL_FROM_THREAD : SYMBOL_FROM_MODULE;
	}
	if (!operand->site->find_symbol(operand->site, symbol, form, &value)) {
		operand->obstacle = text__starts_with(symbol, ".L")
					    ? "it is at a label that the assembler did not keep"
					    : "its variable has no symbol, or shares a name";
		return false;
	}
	operand->has_address |= form == SYMBOL_ADDRESS;
	*ret_value = (int64_t)value;
	return true;
}

/* A sum of numbers and symbols, such as "-8" or "16+table". It may be empty. */
static bool take_displacement(struct operand *operand)
{
	struct probe_fetch *fetch = operand->fetch;

	while (!strchr("(]", *operand->at)) {
		int64_t term;

		skip(&operand->at, '+');
		if (!take_number(&operand->at, &term) && !take_symbol(operand, &term))
			return false;
		fetch->displacement = (int64_t)((uint64_t)fetch->displacement + (uint64_t)term);
	}
	return true;
}

/* What is between the brackets: a base, an index with its scale, or both. */
static bool take_x86_registers(struct operand *operand)
{
	struct probe_fetch *fetch = operand->fetch;
	const char **at = &operand->at;
	int64_t scale = 1;

	fetch->lacks_base = **at == ',';
	if (!fetch->lacks_base && !take_x86_register(at, &fetch->offset))
		return false;
	if (skip(at, ',')) {
		if (!take_x86_register(at, &fetch->index_offset) ||
		    (skip(at, ',') && !take_number(at, &scale)) || scale < 1 || scale > WORD)
			return false;
		fetch->scale = scale;
	}
	if (fetch->offset != IP * WORD)
		return skip(at, ')');
	/* A probe's program sees %rip at the probe. */
	fetch->displacement = (int64_t)((uint64_t)fetch->displacement - operand->site->address);
	return operand->has_address && skip(at, ')');
}

/* Any address that is not relative to %rip is in a program that runs where it was linked. */
static bool take_x86_operand(struct operand *operand)
{
	struct probe_fetch *fetch = operand->fetch;
	const char **at = &operand->at;

	if (skip(at, '$')) {
		fetch->source = SOURCE_CONSTANT;
		return **at && take_displacement(operand);
	}
	fetch->is_thread_local = text__starts_with(*at, "%fs:");
	if (fetch->is_thread_local) {
		*at += strlen("%fs:");
	} else if (**at == '%') {
		fetch->source = SOURCE_CONTEXT;
		return take_x86_register(at, &fetch->offset);
	}
	fetch->source = SOURCE_MEMORY;
	fetch->lacks_base = true;
	return **at && take_displacement(operand) &&
	       (!skip(at, '(') || take_x86_registers(operand));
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

/* What may follow an index: "lsl 3", or for 32 bits "sxtw" or "uxtw 2". */
static bool take_arm64_scaling(const char **at, struct probe_fetch *fetch)
{
	int64_t shift = 0;
	char word[8];

	fetch->scale = 1;
	if (!skip(at, ','))
		return true;
	*at += strspn(*at, " ");
	take_word(at, "", word, sizeof(word));
	fetch->has_signed_index = strcmp(word, "sxtw") == 0;
	fetch->has_narrow_index = fetch->has_signed_index || strcmp(word, "uxtw") == 0;
	skip(at, '#');
	take_number(at, &shift);
	if (shift < 0 || shift > 3)
		return false;
	fetch->scale = 1 << shift;
	return fetch->has_narrow_index || strcmp(word, "lsl") == 0;
}

/* A number, or the low 12 bits of a symbol, as in "#:lo12:table+8". */
static bool take_arm64_offset(struct operand *operand)
{
	const char **at = &operand->at;
	int64_t number;
	char word[16];

	skip(at, '#');
	if (!skip(at, ':'))
		return take_number(at, &number) && (operand->fetch->displacement = number, true);
	take_word(at, "_", word, sizeof(word));
	if (text__starts_with(word, "tprel_lo12"))
		operand->form = SYMBOL_FROM_THREAD;
	else if (strcmp(word, "lo12") != 0)
		return false;
	if (!skip(at, ':') || !take_displacement(operand))
		return false;
	operand->fetch->displacement &= 0xfff;
	return true;
}

static bool take_arm64_operand(struct operand *operand)
{
	struct probe_fetch *fetch = operand->fetch;
	const char **at = &operand->at;

	if (!strcmp(*at, "xzr") || !strcmp(*at, "wzr"))
		*at = "0";
	if (!skip(at, '[')) {
		bool is_register = take_arm64_register(at, &fetch->offset);

		fetch->source = is_register ? SOURCE_CONTEXT : SOURCE_CONSTANT;
		return is_register || take_arm64_offset(operand);
	}
	fetch->source = SOURCE_MEMORY;
	if (!take_arm64_register(at, &fetch->offset))
		return false;
	if (skip(at, ',') &&
	    !(take_arm64_register(at, &fetch->index_offset) ? take_arm64_scaling(at, fetch)
							    : take_arm64_offset(operand)))
		return false;
	return skip(at, ']');
}

/* "-4@" or "8f@". Some old notes have none. */
static bool take_type(const char **at, struct probe_argument *argument)
{
	struct probe_fetch *fetch = &argument->fetch;
	const char *rest = *at;
	int64_t size;
	bool has_number = take_number(&rest, &size), is_float = has_number && skip(&rest, 'f');

	if (has_number && skip(&rest, '@'))
		*at = rest;
	else
		size = WORD;
	if (size < -128 || size > 128)
		return false;
	fetch->is_float = is_float;
	fetch->is_signed = size < 0 && !is_float;
	fetch->size = llabs(size);
	argument->style = is_float ? VALUE_FLOAT : fetch->is_signed ? VALUE_SIGNED : VALUE_UNSIGNED;
	snprintf(argument->type, sizeof(argument->type), "%c%d",
		 is_float ? 'f' : "us"[fetch->is_signed], fetch -> size * 8);
	return fetch->size <= WORD && fetch->size >= (is_float ? 4 : 1) &&
	       __builtin_popcount(fetch->size) == 1;
}

static bool is_float_register(const char *text, uint16_t machine)
{
	if (machine == EM_X86_64)
		return text__starts_with(text, "%xmm") || text__starts_with(text, "%st");
	return *text && strchr("vqds", *text) && isdigit((unsigned char)text[1]);
}

/* Returns why it cannot be read, or NULL. */
static const char *parse_operand(const char *text, const struct usdt_site *site,
				 struct probe_argument *argument)
{
	struct operand operand = { text, site, &argument->fetch, .obstacle = UNKNOWN_FORM };

	if (!take_type(&operand.at, argument))
		return "it is not a number of a size that can be read";
	if (is_float_register(operand.at, site->machine))
		return "it is in a floating-point register, which the kernel does not show to probes";

	bool is_taken = site->machine == EM_X86_64 ? take_x86_operand(&operand)
						   : take_arm64_operand(&operand);

	return is_taken && !*operand.at ? NULL : operand.obstacle;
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

void probe_arguments__of_usdt(struct probe_arguments *arguments, const char *operands,
			      const struct usdt_site *site)
{
	*arguments = (struct probe_arguments){ .are_declared = true };
	while (*(operands += strspn(operands, " ")) && arguments->count < MAX_ARGUMENTS) {
		struct probe_argument *argument = &arguments->items[arguments->count++];
		size_t length = operand_length(operands);
		char operand[640];

		snprintf(operand, sizeof(operand), "%.*s", (int)MIN(length, sizeof(operand)),
			 operands);
		argument->obstacle = length < sizeof(operand)
					     ? parse_operand(operand, site, argument)
					     : UNKNOWN_FORM;
		operands += length;
	}
}

/* What a probe can tell, and where a program finds it. */
#pragma once

#include "libtrace/probe/values/syntax.h"

#define MAX_ARGUMENTS 32
#define RESULT_MAY_BE_REMOVED                                                                      \
	"the compiler may have removed the result, and leaves no record of that"

struct probe_argument {
	char name[VALUE_NAME_SIZE]; /* empty if it has only a number */
	char type[64];		    /* as in C, or empty */
	struct probe_fetch fetch;
	enum value_style style;
	const char *problem;  /* why it is of no use, or NULL */
	const char *obstacle; /* why it is out of reach here, or NULL; by default it shows as '?' */
};

struct probe_arguments;
struct probe_points;
struct probe_point;

/* Corrects the arguments, and with `wants_types` says what they are. It may take a while. */
typedef void probe_arguments_refiner(struct probe_arguments *arguments, bool wants_types);

struct probe_arguments {
	struct probe_argument items[MAX_ARGUMENTS]; /* arg1 onwards */
	size_t count;
	struct probe_argument result; /* its source is SOURCE_NONE if there is none */
	bool are_declared;	      /* else they are only what a calling convention allows */
	const char *clone; /* the symbol, if a compiler has changed the function's parameters */

	/* Put off until one of them is wanted. */
	probe_arguments_refiner *refine;
	struct probe_points *points;
	const struct probe_point *point;
};

enum calling_convention {
	CALLS_C,
	CALLS_GO,
	CALLS_GO_STACK, /* Go's assembly, and all of an old Go: the words above the return address
			 */
};

/* The integer arguments and the result of a function of which nothing is known. */
void probe_arguments__of_convention(struct probe_arguments *arguments, uint16_t machine,
				    enum calling_convention convention);

/*
 * If the symbol is that of a compiler's copy of a function, with parameters of its own, says so and
 * puts every argument out of reach. The symbol is borrowed.
 */
bool probe_arguments__note_clone(struct probe_arguments *arguments, const char *symbol,
				 const char *obstacle);

/* A register, by its number in DWARF. Only those that pass integers to a C function. */
bool probe_fetch__of_dwarf_register(struct probe_fetch *fetch, uint16_t machine, uint64_t number);
/* At a function's entry: memory at an offset from its caller's stack pointer. */
struct probe_fetch probe_fetch__of_stack(uint16_t machine, int64_t offset);
/* The address that lies at this distance from the probe. */
struct probe_fetch probe_fetch__of_distance(uint16_t machine, int64_t distance);

enum symbol_form {
	SYMBOL_ADDRESS,	    /* as linked */
	SYMBOL_FROM_THREAD, /* a thread-local's offset from the thread pointer */
	SYMBOL_FROM_MODULE, /* its offset from the base that code in a library looks up */
};

struct usdt_site {
	uint16_t machine; /* EM_* */
	uint64_t address; /* the probe's, as linked */
	/* False if the symbol is not known. */
	bool (*find_symbol)(const struct usdt_site *site, const char *name, enum symbol_form form,
			    uint64_t *ret_value);
	void *context;
};

/* From a USDT note's assembly, such as "8@%rbp -4@112(%rsp)". */
void probe_arguments__of_usdt(struct probe_arguments *arguments, const char *operands,
			      const struct usdt_site *site);

/* From the text of a tracepoint's format file, which is changed. */
void probe_arguments__of_format(struct probe_arguments *arguments, char *format);

/* For a pointer: text if its type and name suggest a string and not a buffer, else hexadecimal. */
enum value_style probe_argument__pointer_style(const struct probe_argument *argument);

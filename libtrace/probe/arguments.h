/* What a probe can tell, and where a program finds it. */
#pragma once

#include "libtrace/probe/syntax.h"

#define MAX_ARGUMENTS 32

struct probe_argument {
	char name[VALUE_NAME_SIZE]; /* empty if it has only a number */
	char type[64];		    /* as in C, or empty */
	struct probe_fetch fetch;
	enum value_style style;
	const char *problem; /* why it cannot be read, or NULL */
};

struct probe_arguments {
	struct probe_argument items[MAX_ARGUMENTS]; /* arg1 onwards */
	size_t count;
	struct probe_argument result; /* its source is SOURCE_NONE if there is none */
	bool are_declared;	      /* else they are only what a calling convention allows */
};

enum calling_convention {
	CALLS_C,
	CALLS_GO,
};

/* The integer arguments and the result of a function of which nothing is known. */
void probe_arguments__of_convention(struct probe_arguments *arguments, uint16_t machine,
				    enum calling_convention convention);

/* A symbol's distance from the probe, or false if it is not known. */
typedef bool usdt_symbol_finder(void *context, const char *name, int64_t *ret_distance);

/* From a USDT note's assembly, such as "8@%rbp -4@112(%rsp)". The machine is an EM_ number. */
void probe_arguments__of_usdt(struct probe_arguments *arguments, uint16_t machine,
			      const char *operands, usdt_symbol_finder *find_symbol, void *context);

/* From the text of a tracepoint's format file, which is changed. */
void probe_arguments__of_format(struct probe_arguments *arguments, char *format);

/* For a pointer: text if its type and name suggest a string and not a buffer, else hexadecimal. */
enum value_style probe_argument__pointer_style(const struct probe_argument *argument);

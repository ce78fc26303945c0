/* What differs between builds of Perl, on the way from a thread to its subs' names. */
#pragma once

#include "bpf/abi/runtime/thread_local_place.h"

/* How a thread finds its interpreter. */
enum perl_home {
	PERL_HOME_GLOBALS,	/* there are no threads, and its variables are the program's */
	PERL_HOME_THREAD_LOCAL, /* by `current` */
	PERL_HOME_KEY,		/* by pthread_getspecific() */
};

struct perl_layout {
	struct thread_local_place current;
	__u32 home; /* enum perl_home */
	__s32 key;  /* from the globals */
	/* PL_op, PL_curcop, PL_curstack and PL_curstackinfo, from the interpreter or the globals */
	__s32 op, statement, arguments, stack;
	__u16 has_aux_in_body; /* a hash's name is there, not after its buckets */
	__u16 wants_lines;
};

/* A name's flags, for code that is in no named sub. */
enum perl_code {
	PERL_CODE_SUB,
	PERL_CODE_MAIN,
	PERL_CODE_REQUIRE,
	PERL_CODE_EVAL,
};

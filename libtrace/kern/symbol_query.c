#include "libtrace/kern/symbol_query.h"

#include <bpf/bpf.h>
#include <string.h>

#include "bpf/abi/kern/symbol_query.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "symbol_query.skel.h"

struct symbol_query {
	struct symbol_query_bpf *skel;
	uint64_t text_start, text_end;
};

static bool run(const struct bpf_program *program)
{
	LIBBPF_OPTS(bpf_test_run_opts, options);

	return !bpf_prog_test_run_opts(bpf_program__fd(program), &options) && options.retval;
}

uint64_t symbol_query__locate(struct symbol_query *query, const char *name)
{
	struct symbol_question *question = &query->skel->bss->question;

	question->text[SYMBOL_TEXT_SIZE - 1] = '\0';
	snprintf(question->text, SYMBOL_TEXT_SIZE, "%s", name);
	return run(query->skel->progs.locate) ? question->address : 0;
}

struct symbol_query *symbol_query__new(void)
{
	OWNED(symbol_query) *query = MEM_NEW(struct symbol_query);
	/* An old kernel's refusal is no news, even under -v. */
	libbpf_print_fn_t print = libbpf_set_print(NULL);

	query->skel = symbol_query_bpf__open_and_load();
	libbpf_set_print(print);
	if (!query->skel)
		return NULL;
	query->text_start = symbol_query__locate(query, "_stext");
	query->text_end = symbol_query__locate(query, "_etext");
	return query->text_start && query->text_end ? TAKE_PTR(query) : NULL;
}

void symbol_query__free(struct symbol_query *query)
{
	if (query)
		symbol_query_bpf__destroy(query->skel);
	free(query);
}

/* The answer is "name+0x1f/0x80", with " [module]" if it has one; or else only a number. */
static bool describe(struct symbol_query *query, uint64_t address, struct kallsyms_match *ret_match)
{
	struct symbol_question *question = &query->skel->bss->question;

	question->address = address;

	char *rest = run(query->skel->progs.describe) ? strchr(question->text, '+') : NULL;

	if (!rest)
		return false;
	*rest = '\0';
	*ret_match = (struct kallsyms_match){ .name = question->text, .is_enclosed = true };
	ret_match->start = address - strtoull(rest + 1, &rest, 16);
	if (*rest != '/')
		return false;
	ret_match->end = ret_match->start + strtoull(rest + 1, &rest, 16);
	if (text__starts_with(rest, " [")) {
		rest[strcspn(rest, "]")] = '\0';
		ret_match->module = rest + 2;
	}
	return true;
}

/* The kernel tells only the first of the names at an address. See choose_alias() in kallsyms.c. */
static bool take_native_twin(struct symbol_query *query, struct kallsyms_match *match)
{
	OWNED_MEM char *twin =
		mem__printf("__x64_%s", match->name + strlen(KALLSYMS_COMPAT_PREFIX));

	/* That leaves the twin's name where the match points. */
	return symbol_query__locate(query, twin) == match->start;
}

/* A program's name goes on with its tag, unlike those of the kernel's own start-up code. */
static bool is_bpf_code(const char *name)
{
	return text__starts_with(name, "bpf_prog_") &&
	       strspn(name + strlen("bpf_prog_"), "0123456789abcdef") == 2 * BPF_TAG_SIZE;
}

bool symbol_query__at(struct symbol_query *query, uint64_t address,
		      struct kallsyms_match *ret_match)
{
	if (!describe(query, address, ret_match))
		return false;
	if (kallsyms__is_pad(ret_match->name) &&
	    (ret_match->end - ret_match->start > KALLSYMS_MAX_PAD_BYTES ||
	     !describe(query, ret_match->end, ret_match)))
		return false;
	if (!kallsyms__may_be_function(ret_match->name))
		return false;
	if (ret_match->module)
		return true;
	if (address >= query->text_start && address < query->text_end)
		return !text__starts_with(ret_match->name, KALLSYMS_COMPAT_PREFIX) ||
		       take_native_twin(query, ret_match);
	/* The answer has no type, and the rest of the image may be data. */
	ret_match->module = "bpf";
	return is_bpf_code(ret_match->name) ||
	       text__starts_with(ret_match->name, "bpf_trampoline_");
}

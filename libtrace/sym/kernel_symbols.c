#include "libtrace/sym/kernel_symbols.h"

#include <libgen.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>

#include "libtrace/base/hash.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/pool.h"
#include "libtrace/base/text.h"
#include "libtrace/kern/symbol_query.h"
#include "libtrace/sys/kallsyms.h"
#include "libtrace/sys/memory_budget.h"

/* A distribution's kernel, with many modules. */
#define TABLE_BYTES (8 << 20)
#define AMPLE_BYTES (128 << 20)

struct kernel_symbols {
	char *path;
	struct symbol_query *query; /* or NULL */
	bool is_put_off;	    /* the table is unread, since the query has sufficed */
	struct kallsyms table;
	int error;
	uint64_t modules_hash; /* of the modules loaded when the table was read */
	bool expired, modules_checked, modules_changed;

	pthread_t reader;
	bool reading;
	atomic_bool cancelled;

	struct pool strings;
	char *problem;
};

/* Another file of the /proc that kallsyms is in. */
static FILE *open_sibling(const struct kernel_symbols *symbols, const char *name)
{
	OWNED_MEM char *copy = mem__strdup(symbols->path);
	OWNED_MEM char *path = mem__printf("%s/%s", dirname(copy), name);

	return fopen(path, "re");
}

/* Names, sizes and addresses, but not the use counts, which change all the time. */
static uint64_t hash_modules(const struct kernel_symbols *symbols)
{
	OWNED_FILE FILE *file = open_sibling(symbols, "modules");
	OWNED_MEM char *line = NULL;
	size_t capacity = 0;
	uint64_t hash = 0;

	while (file && getline(&line, &capacity, file) > 0) {
		char fields[3][64] = {};

		if (sscanf(line, "%63s %63s %*s %*s %*s %63s", fields[0], fields[1], fields[2]) > 0)
			hash += hash__bytes(fields, sizeof(fields));
	}
	return hash;
}

static void *read_table(void *context)
{
	struct kernel_symbols *symbols = context;

	if (!symbols->table.symbols.count && !memory_budget__allows(TABLE_BYTES)) {
		symbols->error = -ENOMEM;
		return NULL;
	}

	OWNED_FILE FILE *file = fopen(symbols->path, "re");
	symbols->error =
		file ? kallsyms__parse(&symbols->table, file, &symbols->cancelled) : -errno;
	return NULL;
}

struct kernel_symbols *kernel_symbols__new(const char *path)
{
	struct kernel_symbols *symbols = MEM_NEW(struct kernel_symbols);
	sigset_t all, previous;

	symbols->path = mem__strdup(path);
	symbols->query = strcmp(path, KALLSYMS_PATH) == 0 ? symbol_query__new() : NULL;
	symbols->is_put_off = symbols->query;
	if (symbols->is_put_off)
		return symbols;
	log_debug("reading all of %s", path);
	symbols->modules_hash = hash_modules(symbols);

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &previous);
	/* Where memory is short, what is weighed against the budget next must see the table. */
	symbols->reading = memory_budget__allows(AMPLE_BYTES) &&
			   pthread_create(&symbols->reader, NULL, read_table, symbols) == 0;
	pthread_sigmask(SIG_SETMASK, &previous, NULL);
	if (!symbols->reading)
		read_table(symbols);
	return symbols;
}

static void renew_table(struct kernel_symbols *symbols)
{
	log_debug("reading all of %s", symbols->path);
	symbols->is_put_off = symbols->expired = false;
	symbols->modules_hash = hash_modules(symbols);
	read_table(symbols);
}

static void wait_for_table(struct kernel_symbols *symbols)
{
	if (symbols->is_put_off)
		renew_table(symbols);
	if (symbols->reading)
		pthread_join(symbols->reader, NULL);
	symbols->reading = false;
}

void kernel_symbols__free(struct kernel_symbols *symbols)
{
	if (!symbols)
		return;
	atomic_store(&symbols->cancelled, true);
	if (symbols->reading)
		pthread_join(symbols->reader, NULL);
	symbol_query__free(symbols->query);
	kallsyms__done(&symbols->table);
	pool__done(&symbols->strings);
	free(symbols->problem);
	free(symbols->path);
	free(symbols);
}

void kernel_symbols__expire(struct kernel_symbols *symbols)
{
	symbols->expired = true;
	symbols->modules_checked = false;
}

/* Whether code loaded since the table was read could lie where this match says. */
static bool may_be_stale(struct kernel_symbols *symbols, const struct kallsyms_match *match)
{
	if (!symbols->expired || !symbols->table.has_addresses)
		return false;
	if (!match)
		return true;
	if (!match->module)
		return false;
	if (!match->is_enclosed || strcmp(match->module, "bpf") == 0 ||
	    text__starts_with(match->module, "__builtin__"))
		return true;

	if (!symbols->modules_checked)
		symbols->modules_changed = hash_modules(symbols) != symbols->modules_hash;
	symbols->modules_checked = true;
	return symbols->modules_changed;
}

static const struct frame_module *module_named(struct kernel_symbols *symbols, const char *name)
{
	struct frame_module module = { .name = pool__string(&symbols->strings, name ?: "kernel") };

	module.path = module.name;
	return pool__intern(&symbols->strings, &module, sizeof(module));
}

static bool find_in_table(struct kernel_symbols *symbols, uint64_t address,
			  struct kallsyms_match *ret_match)
{
	wait_for_table(symbols);

	bool found = kallsyms__at(&symbols->table, address, ret_match);

	if (!may_be_stale(symbols, found ? ret_match : NULL))
		return found;
	renew_table(symbols);
	return kallsyms__at(&symbols->table, address, ret_match);
}

void kernel_symbols__resolve(struct kernel_symbols *symbols, uint64_t address, struct frame *out)
{
	struct kallsyms_match match;
	bool found = (symbols->query && symbol_query__at(symbols->query, address, &match)) ||
		     find_in_table(symbols, address, &match);

	*out = (struct frame){
		.name = found ? pool__string(&symbols->strings, match.name) : "[unknown]",
		.module = module_named(symbols, found ? match.module : NULL),
		.kind = FRAME_KERNEL,
		.unnamed = !found,
		.address = address,
		.offset = found && address > match.start ? address - match.start : 0,
	};
}

static struct kernel_function keep(struct kernel_symbols *symbols,
				   const struct kallsyms_match *match)
{
	return (struct kernel_function){
		.name = pool__string(&symbols->strings, match->name),
		.module = match->module ? pool__string(&symbols->strings, match->module) : NULL,
		.start = match->start,
		.end = match->end,
	};
}

static size_t find_versions(struct kernel_symbols *symbols, const struct kallsyms *table,
			    const char *name, struct kernel_function *out, size_t max)
{
	size_t count = 0, position = 0;
	struct kallsyms_match match;

	while (count < max && kallsyms__next(table, name, &position, &match)) {
		if (kallsyms__is_version_of(match.name, name))
			out[count++] = keep(symbols, &match);
	}
	return count;
}

size_t kernel_symbols__find(struct kernel_symbols *symbols, const char *name,
			    struct kernel_function *out, size_t max)
{
	wait_for_table(symbols);
	return find_versions(symbols, &symbols->table, name, out, max);
}

size_t kernel_symbols__find_unique(struct kernel_symbols *symbols, const char *name,
				   struct kernel_function *out, size_t max)
{
	if (!symbols->is_put_off)
		return kernel_symbols__find(symbols, name, out, max);

	uint64_t address = max == 1 ? symbol_query__locate(symbols->query, name) : 0;
	struct kallsyms_match match;

	if (address && symbol_query__at(symbols->query, address, &match)) {
		match.name = name;
		*out = keep(symbols, &match);
		return 1;
	}

	OWNED_FILE FILE *file = fopen(symbols->path, "re");
	struct kallsyms part = {};
	size_t count = file && !kallsyms__parse_past(&part, file, name)
			       ? find_versions(symbols, &part, name, out, max)
			       : 0;

	kallsyms__done(&part);
	return count;
}

static char *describe_problem(const struct kernel_symbols *symbols)
{
	if (symbols->error)
		return mem__printf("kernel frames have no names: cannot read %s: %s", symbols->path,
				   strerror(-symbols->error));
	if (!symbols->table.symbols.count)
		return mem__printf("kernel frames have no names: %s lists no functions; if a "
				   "container masks it, unmask it or run on the host",
				   symbols->path);

	OWNED_FILE FILE *setting = open_sibling(symbols, "sys/kernel/kptr_restrict");
	if (setting && fgetc(setting) == '2')
		return mem__strdup("kernel frames have no names: kernel.kptr_restrict=2 hides "
				   "addresses from everyone; set it to 1");
	return mem__strdup("kernel frames have no names: addresses are hidden; run with CAP_SYSLOG "
			   "and kernel.kptr_restrict at 0 or 1");
}

const char *kernel_symbols__problem(struct kernel_symbols *symbols)
{
	if (symbols->query)
		return NULL;
	wait_for_table(symbols);
	if (!symbols->problem && (symbols->error || !symbols->table.has_addresses))
		symbols->problem = describe_problem(symbols);
	return symbols->problem;
}

static bool starts_with_any(const char *name, const char *const *prefixes, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (text__starts_with(name, prefixes[i]))
			return true;
	}
	return false;
}

bool kernel_symbol__is_tracer(const char *name)
{
	static const char *const prefixes[] = { "bpf_prog_",	"bpf_trace_run", "__bpf_trace_",
						"__traceiter_", "bpf_get_stack", "bpf_trampoline" };

	return starts_with_any(name, prefixes, ARRAY_SIZE(prefixes));
}

bool kernel_symbol__interrupts_caller(const char *name)
{
	static const char *const prefixes[] = {
		"asm_exc_",
		"asm_sysvec_",
		"asm_common_interrupt",
		"asm_spurious_interrupt",
		"asm_fred_entrypoint_kernel",
	};
	/* arm64's entries each call a function whose name goes on with "_handler". */
	return starts_with_any(name, prefixes, ARRAY_SIZE(prefixes)) ||
	       (text__starts_with(name, "el1h_64_") && !text__ends_with(name, "_handler"));
}

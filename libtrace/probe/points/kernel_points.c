/* Finds kernel functions and tracepoints. */
#include <fnmatch.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/kern/features.h"
#include "libtrace/probe/points/points.h"
#include "libtrace/probe/kernel/tracefs.h"
#include "libtrace/sym/demangle.h"
#include "libtrace/sym/kernel_symbols.h"
#include "libtrace/sys/kallsyms.h"

static FILE *open_list(struct probe_points *points, const char *name)
{
	if (points->tracefs_fd < 0)
		points->tracefs_fd = tracefs__open();
	errno = -points->tracefs_fd;
	return points->tracefs_fd < 0 ? NULL : tracefs__open_file(points->tracefs_fd, name);
}

/* A function's padding and its split-off parts are not entered once for each call. */
static bool is_entry_point(const struct kallsyms_match *symbol)
{
	return !text__starts_with(symbol->name, "__pfx_") &&
	       !text__starts_with(symbol->name, "__cfi_") && !strstr(symbol->name, ".cold") &&
	       !strstr(symbol->name, ".part.") &&
	       !(symbol->module && strcmp(symbol->module, "bpf") == 0);
}

/* Of two static functions with one name, only one may be listed. False if there is no such list. */
static bool keep_traceable_by_address(struct probe_points *points)
{
	OWNED_FILE FILE *list = open_list(points, "available_filter_functions_addrs");
	struct table listed = TABLE_OF(uint64_t, bool);
	OWNED_MEM char *line = NULL;
	size_t size = 0, kept = 0;

	if (!list || !points->all.items[0].address)
		return false;
	while (getline(&line, &size, list) > 0)
		table__insert(&listed, &(uint64_t){ strtoull(line, NULL, 16) }, NULL);
	VEC_FOR_EACH(&points->all, point) {
		bool is_listed = false;

		/* ftrace's call may come after a landing pad, and on arm64 after a move. */
		for (uint64_t at = point->address; at <= point->address + 8; at += 4)
			is_listed |= table__find(&listed, &at) != NULL;
		if (is_listed)
			points->all.items[kept++] = *point;
	}
	table__done(&listed);
	if (kept)
		points->all.count = kept;
	return kept;
}

/* One function that cannot be traced would make a multi-attach of them all fail. */
static void keep_traceable(struct probe_points *points)
{
	OWNED_FILE FILE *list = open_list(points, "available_filter_functions");
	struct table listed = TABLE_OF(const char *, bool);
	OWNED_MEM char *line = NULL;
	size_t size = 0, kept = 0;

	while (list && getline(&line, &size, list) > 0) {
		line[strcspn(line, " \n")] = '\0';

		const char *symbol = pool__string(&points->strings, line);

		table__insert(&listed, &symbol, NULL);
	}
	VEC_FOR_EACH(&points->all, point) {
		if (!listed.count || table__find(&listed, &point->symbol))
			points->all.items[kept++] = *point;
	}
	points->all.count = kept;
	table__done(&listed);
}

int probe_points__add_kernel_functions(struct probe_points *points)
{
	const char *pattern = pool__string(&points->strings, points->spec.pattern);
	bool is_exact = matcher__is_exact(&points->matcher);

	/* Only kallsyms knows a function's clones, and only kprobes can reach those. */
	if (is_exact && !points->matcher.is_suggesting && !features__has_kprobes() &&
	    features__has_function(pattern)) {
		VEC_PUSH(&points->all, (struct probe_point){ .name = pattern, .symbol = pattern });
		return 0;
	}

	OWNED_FILE FILE *file = fopen(KALLSYMS_PATH, "re");
	struct kallsyms table = {};
	struct kallsyms_match symbol;
	int err = file ? kallsyms__parse(&table, file, NULL) : -errno;

	for (size_t position = 0; !err && kallsyms__next(&table, "", &position, &symbol);) {
		char name[256];

		snprintf(name, sizeof(name), "%s", symbol.name);
		demangle__trim(name);
		if (!is_entry_point(&symbol) ||
		    (!matcher__test(&points->matcher, name) && strcmp(symbol.name, pattern) != 0))
			continue;
		VEC_PUSH(
			&points->all,
			(struct probe_point){ .name = pool__string(&points->strings, name),
					      .symbol = pool__string(&points->strings, symbol.name),
					      .address = symbol.start });
	}
	kallsyms__done(&table);
	if (!is_exact && points->all.count && !keep_traceable_by_address(points))
		keep_traceable(points);
	return err ? log_errno(err, "cannot read " KALLSYMS_PATH) : 0;
}

static void add_tracepoint(struct probe_points *points, const char *category, const char *event)
{
	OWNED_MEM char *name = mem__printf("%s:%s", category, event);

	VEC_PUSH(&points->all,
		 (struct probe_point){ .name = pool__string(&points->strings, name),
				       .symbol = pool__string(&points->strings, event) });
}

/* A wrong category is as likely as a wrong name, so suggestions are weighed as a whole. */
static void suggest_tracepoint(struct probe_points *points, const char *category, const char *event)
{
	OWNED_MEM char *name = mem__printf("t:%s:%s", category, event);
	const char *pattern = points->matcher.pattern;

	points->matcher.pattern = points->text;
	matcher__test(&points->matcher, name);
	points->matcher.pattern = pattern;
}

int probe_points__add_tracepoints(struct probe_points *points)
{
	const struct probe_spec *spec = &points->spec;
	OWNED_FILE FILE *list = open_list(points, "available_events");
	int err = list ? 0 : -errno;
	OWNED_MEM char *line = NULL;
	size_t size = 0;

	/* BTF knows tracepoints too, but not their categories or fields. */
	if (err && features__tracepoint_arguments(spec->pattern) >= 0)
		add_tracepoint(points, spec->group, spec->pattern);
	else if (err)
		return log_error(err,
				 "cannot read the list of tracepoints: %s; run as root, or mount "
				 "tracefs on /sys/kernel/tracing and make it readable",
				 strerror(-err));
	while (list && getline(&line, &size, list) > 0) {
		char *event = line;
		const char *category = strsep(&event, ":");

		if (!event)
			continue;
		event[strcspn(event, "\n")] = '\0';
		if (points->matcher.is_suggesting)
			suggest_tracepoint(points, category, event);
		else if (!fnmatch(spec->group, category, 0) &&
			 matcher__test(&points->matcher, event))
			add_tracepoint(points, category, event);
	}
	return 0;
}

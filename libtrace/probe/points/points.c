#include "libtrace/probe/points/points.h"

#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/sys/signals.h"
#include "libtrace/probe/kernel/tracefs.h"
#include "libtrace/sys/procinfo.h"

int probe_points__new(const char *text, bool is_regex, struct probe_points **ret_points)
{
	OWNED(probe_points) *points = MEM_NEW(struct probe_points);
	struct syntax_error error;

	points->text = text;
	points->tracefs_fd = -EBADF;
	if (!probe_spec__parse(text, &points->spec, &error))
		return syntax_error__report(&error, "probe", text);

	int err = matcher__init(&points->matcher, points->spec.pattern, is_regex);

	if (!err)
		*ret_points = TAKE_PTR(points);
	return err;
}

void probe_points__free(struct probe_points *points)
{
	if (!points)
		return;
	VEC_FOR_EACH(&points->binaries, binary)
		binary__free(*binary);
	VEC_DONE(&points->binaries);
	if (points->files)
		target_files__free(points->files);
	VEC_DONE(&points->all);
	VEC_DONE(&points->exits);
	prototypes__done(&points->prototypes);
	owned__close(&points->tracefs_fd);
	pool__done(&points->strings);
	matcher__done(&points->matcher);
	probe_spec__done(&points->spec);
	free(points);
}

static uint32_t process_of_thread(uint32_t tid)
{
	struct procinfo info;

	return procinfo__read(tid, &info) ? tid : info.tgid;
}

bool probe_points__vary_by_process(const struct probe_points *points)
{
	return points->finder && points->finder->name_file;
}

char *probe_points__name_file(const struct probe_points *points, uint32_t tgid)
{
	return probe_points__vary_by_process(points)
		       ? points->finder->name_file(points->finder->context, points->files, tgid)
		       : mem__strdup(points->spec.binary);
}

/* `program` stands for an empty name, and may be NULL. */
static int open_binary(struct probe_points *points, const char *program, uint32_t tgid)
{
	VEC_FOR_EACH(&points->binaries, known) {
		if ((*known)->mapping.tgid == tgid)
			return 0;
	}

	OWNED_MEM char *name = probe_points__name_file(points, tgid);
	struct binary *binary = binary__open(points->files, *name ? name : program ?: "", tgid);

	if (!binary)
		return -errno;
	VEC_PUSH(&points->binaries, binary);
	return 0;
}

void probe_points__add_file(struct probe_points *points, const struct binary *binary)
{
	size_t first = points->all.count, first_exit = points->exits.count;

	if (points->finder)
		points->finder->add_file(points->finder->context, points, binary);
	else if (points->spec.kind == PROBE_USDT)
		probe_points__add_usdt(points, binary);
	else
		probe_points__add_user_functions(points, binary);
	for (size_t i = first; points->follows && i < points->all.count; i++)
		points->all.items[i].tgid = 0;
	for (size_t i = first_exit; points->follows && i < points->exits.count; i++)
		points->exits.items[i].tgid = 0;
}

/* Takes the file, which may be NULL, and keeps it if nothing better has been found. */
static bool try_file(struct probe_points *points, struct binary *binary)
{
	if (!binary)
		return false;
	probe_points__add_file(points, binary);

	bool matches = points->all.count;

	points->all.count = points->exits.count = 0;
	if (matches && points->binaries.count)
		binary__free(points->binaries.items[--points->binaries.count]);
	if (points->binaries.count)
		binary__free(binary);
	else
		VEC_PUSH(&points->binaries, binary);
	return matches;
}

/* The plan is made from one file that has the probe: this host's, or else some process's. */
static void open_first_file(struct probe_points *points, const struct target_options *targets)
{
	if (!probe_points__vary_by_process(points) &&
	    try_file(points, binary__find(points->files, points->spec.binary, 0)))
		return;

	struct table processes = targets__list_processes(targets);

	TABLE_FOR_EACH(&processes, i) {
		uint32_t tgid = *(const uint32_t *)table__key(&processes, i);
		OWNED_MEM char *name = probe_points__name_file(points, tgid);

		if (signals__received() ||
		    try_file(points, binary__find(points->files, name, tgid)))
			break;
	}
	table__done(&processes);
}

static int open_binaries(struct probe_points *points, const struct target_options *targets)
{
	const char *name = points->spec.binary;
	int err = 0;

	points->files = target_files__new();
	if (targets->children && targets->tgids.ids.count) {
		points->follows = true;
		if (*name)
			open_first_file(points, targets);
		return points->binaries.count
			       ? 0
			       : open_binary(points, NULL, targets->tgids.ids.items[0]);
	}
	VEC_FOR_EACH(&targets->tgids.ids, tgid)
		err = err ?: open_binary(points, NULL, *tgid);
	VEC_FOR_EACH(&targets->tids.ids, tid)
		err = err ?: open_binary(points, NULL, process_of_thread(*tid));
	if (err || points->binaries.count)
		return err;
	if (!*name && !targets->command)
		return cli__usage_error("'%s' names no program or library; add one, or give -p",
					points->text);
	points->follows = targets__are_named(targets);
	if (points->follows && !targets->command)
		open_first_file(points, targets);
	if (points->binaries.count)
		return 0;
	return open_binary(points, targets->command ? targets->command[0] : NULL, 0);
}

static int add_matches(struct probe_points *points)
{
	if (points->spec.kind == PROBE_KERNEL)
		return probe_points__add_kernel_functions(points);
	if (points->spec.kind == PROBE_TRACEPOINT)
		return probe_points__add_tracepoints(points);
	VEC_FOR_EACH(&points->binaries, binary)
		probe_points__add_file(points, *binary);
	return 0;
}

static int explain_no_match(struct probe_points *points)
{
	static const char *const kinds[] = { [PROBE_KERNEL] = "kernel function that can be probed",
					     [PROBE_USER] = "function",
					     [PROBE_TRACEPOINT] = "tracepoint",
					     [PROBE_USDT] = "USDT probe" };
	const char *path = points->binaries.count ? points->binaries.items[0]->path : NULL;

	if (points->indirect_function)
		return log_error(
			-ENOENT,
			"%s picks a version of itself that may lie outside its file, as in "
			"the vDSO, where no probe can go; probe a function that calls it",
			points->indirect_function);
	if (points->unsafe_function)
		return log_error(-ENOENT,
				 "%s begins with a vector instruction that a probe would corrupt; "
				 "probe a function that calls it",
				 points->unsafe_function);
	points->matcher.is_suggesting = true;
	add_matches(points);

	OWNED_MEM char *names = matcher__suggestions(&points->matcher);

	return log_error(-ENOENT, "no %s%s%s matches '%s'; %s%s%s", kinds[points->spec.kind],
			 path ? " in " : "", path ?: "", points->text,
			 names ? "did you mean " : "see --list with a wider pattern", names ?: "",
			 names ? "?" : "");
}

int probe_points__find(struct probe_points *points, const struct target_options *targets)
{
	int err = points->spec.binary ? open_binaries(points, targets) : 0;

	err = err ?: add_matches(points);
	if (err)
		return err;
	if (points->finder)
		return points->all.count ? 0 : -ENODATA;
	/* Under that very name there may also be an old version, which nothing calls. */
	if (!points->all.count || (points->indirect_function &&
				   strcmp(points->indirect_function, points->matcher.pattern) == 0))
		return explain_no_match(points);
	return 0;
}

int probe_points__describe(struct probe_points *points, const struct probe_point *point,
			   struct probe_arguments *ret_arguments)
{
	if (points->spec.kind == PROBE_KERNEL) {
		prototypes__describe(&points->prototypes, point->symbol, ret_arguments);
	} else if (points->spec.kind == PROBE_USER) {
		probe_points__describe_function(points, point, ret_arguments);
	} else if (points->spec.kind == PROBE_USDT) {
		probe_point__describe_usdt(point, ret_arguments);
	} else {
		OWNED_MEM char *format =
			tracefs__read_event(points->tracefs_fd, point->name, "format");

		if (!format)
			return log_error(-EACCES,
					 "the fields of %s are listed in tracefs, which "
					 "cannot be read; run as root",
					 point->name);
		probe_arguments__of_format(ret_arguments, format);
	}
	return 0;
}

int probe_points__tracepoint_id(const struct probe_points *points, const struct probe_point *point)
{
	OWNED_MEM char *id = tracefs__read_event(points->tracefs_fd, point->name, "id");

	return id ? (int)strtol(id, NULL, 10) : -errno;
}

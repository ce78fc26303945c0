#include <dirent.h>
#include <limits.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/runtime/runtimes_internal.h"
#include "libtrace/guard/remote.h"

/* Every runtime has more code than this, whatever its file is called. */
#define MIN_RUNTIME_BYTES (1 << 20)

#define ADDRESS_OF(name) &name##_runtime,
static const struct runtime *const every_runtime[] = { EACH_RUNTIME(ADDRESS_OF) };

struct runtimes *runtimes__new(const struct runtime_publisher *publisher)
{
	struct runtimes *runtimes = MEM_NEW(struct runtimes);

	runtimes->publisher = *publisher;
	runtimes->loaded = ALL_RUNTIMES;
	runtimes->copied_names = TABLE_OF(uint64_t, struct copied_name);
	runtimes->frames = NAMED_FRAMES;
	runtimes->processes = TABLE_OF(struct runtime_process_key, struct known_process);
	return runtimes;
}

void runtimes__free(struct runtimes *runtimes)
{
	if (!runtimes)
		return;
	TABLE_FOR_EACH(&runtimes->processes, index)
		runtimes__forget_names(runtimes, table__value(&runtimes->processes, index));
	VEC_DONE(&runtimes->known);
	table__done(&runtimes->copied_names);
	table__done(&runtimes->processes);
	named_frames__done(&runtimes->frames);
	free(runtimes);
}

void runtimes__want_lines(struct runtimes *runtimes)
{
	runtimes->wants_lines = true;
}

uint32_t runtimes__close_list(struct runtimes *runtimes)
{
	/* Native servers load Python when it is first needed, as PostgreSQL does. */
	runtimes->loaded = 1U << RUNTIME_KIND(cpython);
	VEC_FOR_EACH(&runtimes->known, runtime) {
		if (runtime->ops && !runtime->build.problem[0])
			runtimes->loaded |= 1U << runtime->ops->kind;
	}
	return runtimes->loaded;
}

static void publish_file(const struct runtime_publisher *publisher,
			 const struct known_runtime *runtime, const struct runtime_file *file)
{
	struct file_identity identity = module__identity(runtime->module);
	const struct runtime_file_key keys[] = {
		{ .module = runtime->module_number },
		{ MODULE_UNKNOWN, identity.inode, identity.size, identity.mtime_ns },
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		publisher->file(publisher->context, &keys[i], file);
}

static bool is_for_bpf(const struct runtime_build *build)
{
	return !build->problem[0] && (build->file.has_chain || build->file.jit_size);
}

void runtimes__publish_files(struct runtimes *runtimes)
{
	VEC_FOR_EACH(&runtimes->known, runtime) {
		if (is_for_bpf(&runtime->build))
			publish_file(&runtimes->publisher, runtime, &runtime->build.file);
	}
}

static void add_file(struct runtimes *runtimes, struct known_runtime *runtime)
{
	uint32_t number = 0;

	while (runtimes__by_number(runtimes, number))
		number++;
	if (number == MAX_RUNTIME_FILES) {
		runtimes->turned_away = true;
		return;
	}
	runtime->build.file.kind = runtime->ops->kind;
	runtime->build.file.number = number;
	runtime->is_late =
		runtime->build.file.has_chain && !(runtimes->loaded >> runtime->ops->kind & 1);
	if (number == runtimes->known.count)
		VEC_PUSH(&runtimes->known, *runtime);
	else
		runtimes->known.items[number] = *runtime;
	if (is_for_bpf(&runtime->build))
		publish_file(&runtimes->publisher, runtime, &runtime->build.file);
}

void runtimes__meet_file(struct runtimes *runtimes, struct module *module, uint32_t number)
{
	for (size_t i = 0; module__elf(module) && i < ARRAY_SIZE(every_runtime); i++) {
		struct known_runtime runtime = { .ops = every_runtime[i],
						 .module = module,
						 .module_number = number,
						 .build.wants_lines = runtimes->wants_lines };

		if (runtime.ops->open_file(module, &runtime.build)) {
			add_file(runtimes, &runtime);
			return;
		}
	}
}

void runtimes__release_file(struct runtimes *runtimes, uint32_t number)
{
	VEC_FOR_EACH(&runtimes->known, runtime) {
		if (!runtime->ops || runtime->module_number != number)
			continue;
		for (size_t index = runtimes->processes.count; index--;) {
			const struct known_process *process =
				table__value(&runtimes->processes, index);

			if (process->description.kind != RUNTIME_NONE &&
			    process->description.file == runtime->build.file.number)
				runtimes__release_process(runtimes, index);
		}
		if (is_for_bpf(&runtime->build))
			publish_file(&runtimes->publisher, runtime, NULL);
		*runtime = (struct known_runtime){};
	}
}

bool runtimes__has_file(const struct runtimes *runtimes, uint32_t number)
{
	VEC_FOR_EACH(&runtimes->known, runtime) {
		if (runtime->ops && runtime->module_number == number)
			return true;
	}
	return false;
}

struct known_runtime *runtimes__by_number(const struct runtimes *runtimes, uint32_t file)
{
	return file < runtimes->known.count && runtimes->known.items[file].ops
		       ? &runtimes->known.items[file]
		       : NULL;
}

struct known_runtime *runtimes__in_module(const struct runtimes *runtimes, uint32_t module)
{
	VEC_FOR_EACH(&runtimes->known, runtime) {
		if (runtime->ops && runtime->module_number == module && !runtime->build.problem[0])
			return runtime;
	}
	return NULL;
}

static bool is_runtime_path(const char *path)
{
	const char *slash = strrchr(path, '/');

	for (size_t i = 0; slash && i < ARRAY_SIZE(every_runtime); i++) {
		if (every_runtime[i]->is_file_name(slash + 1))
			return true;
	}
	return false;
}

static struct known_runtime *look_into(struct runtimes *runtimes, uint32_t tgid, uint32_t tid,
				       const struct procmap *map)
{
	const struct mapped_file file = { .tgid = tgid,
					  .tid = tid,
					  .start = map->start,
					  .end = map->end,
					  .device = map->device,
					  .inode = map->inode,
					  .path = map->path };

	if (!map->inode)
		return NULL;
	return runtimes__in_module(runtimes,
				   runtimes->publisher.open(runtimes->publisher.context, &file));
}

struct known_runtime *runtimes__in_mapping(struct runtimes *runtimes,
					   const struct runtime_thread *thread, struct procmap *map)
{
	if (map->end - map->start < MIN_RUNTIME_BYTES && !is_runtime_path(map->path))
		return NULL;

	const struct runtime_publisher *publisher = &runtimes->publisher;
	struct known_runtime *runtime = look_into(runtimes, thread->tgid, thread->tid, map);

	if (runtime || (map->inode && !procmaps__is_shared_memory(map->path)))
		return runtime;
	return runtimes__in_module(runtimes,
				   publisher->open_moved(publisher->context, thread, map));
}

bool runtimes__meet_process(struct runtimes *runtimes, uint32_t tid)
{
	struct remote remote = { .tid = tid };
	OWNED_PROCMAPS maps = {};

	remote__read_maps(&remote, &maps);
	/* The program itself comes first, and may have been given any name. */
	if (maps.mappings.count)
		look_into(runtimes, tid, tid, maps.mappings.items);
	VEC_FOR_EACH(&maps.mappings, map)
		runtimes__in_mapping(runtimes, &(struct runtime_thread){ .tgid = tid, .tid = tid },
				     map);
	return maps.mappings.count;
}

void runtimes__meet_programs(struct runtimes *runtimes)
{
	DIR *proc = opendir("/proc");
	struct pool seen = {};

	for (struct dirent *entry; proc && (entry = readdir(proc));) {
		char link[NAME_MAX + sizeof("/ns/mnt")], program[PATH_MAX + NAME_MAX] = "";

		snprintf(link, sizeof(link), "%s/exe", entry->d_name);
		if (readlinkat(dirfd(proc), link, program, PATH_MAX) < 0 ||
		    !is_runtime_path(program))
			continue;
		/* In another container, the same path is another file. */
		snprintf(link, sizeof(link), "%s/ns/mnt", entry->d_name);
		if (readlinkat(dirfd(proc), link, strchr(program, '\0'), NAME_MAX - 1) < 0 ||
		    pool__find(&seen, program, strlen(program)))
			continue;
		pool__string(&seen, program);
		runtimes__meet_process(runtimes, strtoul(entry->d_name, NULL, 10));
	}
	pool__done(&seen);
	if (proc)
		closedir(proc);
}

bool runtimes__may_be_jit(const struct runtimes *runtimes, uint64_t word)
{
	if (word__kind(word) != WORD_MODULE)
		return true;

	const struct known_runtime *runtime = runtimes__in_module(runtimes, word__module(word));

	return runtime && (word & WORD_OFFSET_MASK) - runtime->build.file.jit_offset <
				  runtime->build.file.jit_size;
}

void known_runtime__note_error(struct known_runtime *runtime, int err)
{
	if (err == -EPERM)
		runtime->failure = FAILURE_REFUSED;
	else if (err == -ETIMEDOUT)
		runtime->failure = FAILURE_HANGS;
	else if (err == -EINVAL)
		runtime->failure = FAILURE_NONSENSE;
}

static void limit_depth(struct stack_words *stack, uint32_t max_depth)
{
	for (uint32_t i = 0, depth = 0; i < stack->count; i++) {
		if (depth == max_depth) {
			stack->count = i;
			stack->truncated = true;
		}
		depth += word__kind(stack->words[i]) != WORD_ADDRESS;
	}
}

/* A build that cannot be read is worth a word only if a stack is in it. */
static void note_unreadable_builds(struct runtimes *runtimes, const struct stack_words *stack)
{
	VEC_FOR_EACH(&runtimes->known, runtime) {
		bool is_unreadable = runtime->build.problem[0] || runtime->is_late;

		for (uint32_t i = 0; is_unreadable && i < stack->count; i++)
			runtime->is_missed |=
				word__kind(stack->words[i]) == WORD_MODULE &&
				word__module(stack->words[i]) == runtime->module_number;
	}
}

void runtimes__resolve(struct runtimes *runtimes, const struct runtime_thread *thread,
		       uint32_t max_depth, struct stack_words *stack)
{
	if (!runtimes->known.count)
		return;
	note_unreadable_builds(runtimes, stack);
	runtimes__splice_chain(runtimes, stack);
	runtimes__name_jit_frames(runtimes, thread, stack);
	limit_depth(stack, max_depth);
}

static const char *problem_of(const struct known_runtime *runtime)
{
	if (!runtime->is_missed)
		return runtime->has_worked ? NULL : runtime->failure;
	return runtime->build.problem[0] ? runtime->build.problem
					 : "was loaded after the trace began; run the tool again";
}

char *runtimes__next_problem(struct runtimes *runtimes)
{
	VEC_FOR_EACH(&runtimes->known, runtime) {
		if (runtime->ops && runtime->ops->open_process)
			known_runtime__note_error(runtime, runtimes->refusal);

		const char *problem = problem_of(runtime);

		if (!problem || runtime->was_reported)
			continue;
		runtime->was_reported = true;
		return mem__printf("stacks have no %s frames, because %s %s", runtime->ops->name,
				   module__describe(runtime->module)->path, problem);
	}
	if (!runtimes->turned_away || runtimes->reported_turning_away)
		return NULL;
	runtimes->reported_turning_away = true;
	return mem__printf("some stacks have only native frames, because more than %d files of "
			   "language runtimes were met; narrow the target",
			   MAX_RUNTIME_FILES);
}

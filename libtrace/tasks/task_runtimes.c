#include "libtrace/tasks/task_runtimes.h"

#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/hash.h"
#include "libtrace/base/mem.h"
#include "libtrace/guard/remote.h"
#include "libtrace/sym/target_files.h"

/* Millions of deep stacks would otherwise hold up the tool for hours. */
#define MAX_SAMPLE_NS (5 * NSEC_PER_SEC)

struct go_file {
	struct file_identity identity;
	struct elf_file *elf;
	struct go_program *program;
	size_t users;
};

struct file_in_maps {
	uint64_t device, inode, path_hash;
};

struct task_runtimes {
	struct task_tally *tally;
	struct task_options options;
	struct target_files *files;
	struct table go_files;	  /* struct go_file *, by identity */
	struct table plain_files; /* a set of struct file_in_maps */
};

/* One look at a process. */
struct examination {
	struct task_runtimes *runtimes;
	struct task_sources *sources;
	uint32_t tgid, tid;
	bool has_module;
	uint64_t python_table[CPYTHON_OFFSETS_WORDS], module_table[ASYNCIO_TABLE_WORDS];
};

struct task_runtimes *task_runtimes__new(struct task_tally *tally, struct task_options options)
{
	struct task_runtimes runtimes = { tally, options, target_files__new(),
					  TABLE_OF(struct file_identity, struct go_file *),
					  TABLE_OF(struct file_in_maps, bool) };

	return mem__copy(&runtimes, sizeof(runtimes));
}

void task_runtimes__free(struct task_runtimes *runtimes)
{
	table__done(&runtimes->go_files);
	table__done(&runtimes->plain_files);
	target_files__free(runtimes->files);
	free(runtimes);
}

/* Takes the text. */
static void set_problem(struct task_sources *sources, char *text, bool is_common)
{
	if (sources->problem && is_common) {
		free(text);
		return;
	}
	free(sources->problem);
	sources->problem = text;
	sources->problem_is_common = is_common;
}

/* How far the process has moved the file's addresses. */
static bool find_bias(const struct elf_file *elf, const struct procmap *map, uint64_t *ret_bias)
{
	const struct elf_segment *segment;

	for (size_t i = 0; (segment = elf_file__segment(elf, i)); i++) {
		if (segment->type == PT_LOAD && segment->flags & PF_X &&
		    map->offset < segment->offset + segment->file_size &&
		    segment->offset < map->offset + (map->end - map->start)) {
			*ret_bias = map->start - map->offset + segment->offset - segment->address;
			return true;
		}
	}
	return false;
}

/* Returns whether it keeps the file. */
static bool meet_go(struct examination *look, struct elf_file *elf, const char *release,
		    struct file_identity identity, const char *path, uint64_t bias)
{
	struct task_runtimes *runtimes = look->runtimes;
	struct go_file **known = table__find(&runtimes->go_files, &identity);
	struct go_file *file = known ? *known : NULL;

	VEC_FOR_EACH(&look->sources->go, instance) {
		if (instance->file == file && instance->bias == bias)
			return false;
	}
	if (!file) {
		const char *problem;
		struct go_program *program =
			go_program__new(elf, path, release, runtimes->tally,
					runtimes->options.wants_lines, &problem);

		if (!program) {
			set_problem(look->sources,
				    mem__printf("was built by %s: %s",
						*release ? release : "an unknown release of Go",
						problem),
				    false);
			return false;
		}
		file = mem__copy(&(struct go_file){ identity, elf, program, 0 }, sizeof(*file));
		*(struct go_file **)table__insert(&runtimes->go_files, &identity, NULL) = file;
	}
	file->users++;
	VEC_PUSH(&look->sources->go,
		 (struct go_instance){
			 file, bias,
			 goroutines__new(file->program, bias, runtimes->options.shows_runtime) });
	return file->elf == elf;
}

/* Returns whether the file is a part of Python. */
static bool meet_python(struct examination *look, const struct elf_file *elf, uint64_t bias)
{
	const struct elf_section *python = asyncio_layout__python_table(elf);
	const struct elf_section *module = asyncio_layout__module_table(elf);
	char release[PYTHON_RELEASE_BYTES];

	if (module)
		look->has_module = elf_file__read_at(elf, module->address, look->module_table,
						     sizeof(look->module_table));
	if (!python || look->python_table[0])
		return python || module;
	elf_file__read_at(elf, python->address, look->python_table, sizeof(look->python_table));
	look->sources->has_python = asyncio_layout__knows(look->python_table, release);
	look->sources->asyncio.runtime = bias + python->address;
	if (!look->sources->has_python)
		set_problem(
			look->sources,
			mem__printf("runs %s: only the tasks of Python 3.14 can be read", release),
			true);
	return true;
}

static void note_error(struct task_sources *sources, int err)
{
	if (err == -EPERM)
		set_problem(sources,
			    mem__strdup("cannot be read: that needs root or CAP_SYS_PTRACE"),
			    false);
	else if (err == -ETIMEDOUT)
		set_problem(sources, mem__strdup("cannot be read: its memory or its files hang"),
			    false);
}

static void meet_file(struct examination *look, const struct procmap *map)
{
	struct task_runtimes *runtimes = look->runtimes;
	struct file_in_maps key = { map->device, map->inode,
				    hash__bytes(map->path, strlen(map->path)) };
	struct mapped_file file = { .tgid = look->tgid,
				    .tid = look->tid,
				    .start = map->start,
				    .end = map->end,
				    .device = map->device,
				    .inode = map->inode,
				    .path = map->path };
	struct file_identity identity;
	char release[GO_RELEASE_BYTES];
	uint64_t bias;

	if (!map->inode || table__find(&runtimes->plain_files, &key))
		return;

	struct elf_file *elf = target_files__open_mapped(runtimes->files, &file, &identity);

	if (!elf) {
		note_error(look->sources, -errno);
		return;
	}
	if (find_bias(elf, map, &bias)) {
		bool is_python = meet_python(look, elf, bias);

		if (go_layout__read_release(elf, release)) {
			if (meet_go(look, elf, release, identity, map->path, bias))
				return;
		} else if (!is_python) {
			table__insert(&runtimes->plain_files, &key, NULL);
		}
	}
	target_files__close(runtimes->files, elf);
}

static void join_python_parts(const struct examination *look)
{
	struct task_sources *sources = look->sources;
	const char *problem = asyncio_layout__parse(look->python_table, look->module_table,
						    &sources->asyncio.layout);

	sources->has_asyncio = !problem;
	sources->asyncio.layout.python.wants_lines = look->runtimes->options.wants_lines;
	if (problem)
		set_problem(sources,
			    mem__printf("runs a Python that cannot be read: it %s", problem),
			    false);
}

bool task_runtimes__examine(struct task_runtimes *runtimes, uint32_t tgid, uint32_t tid,
			    struct task_sources *sources)
{
	struct examination look = { runtimes, sources, tgid, .tid = tid };
	struct remote remote = { .tid = tid };
	OWNED_PROCMAPS maps = {};

	free(TAKE_PTR(sources->problem));
	/* CAP_PERFMON is enough for the mappings, so the right to the memory is tried first. */
	remote__read(&remote, 0, &(char){ 0 }, 1);
	remote__read_maps(&remote, &maps);
	note_error(sources, remote.err);
	VEC_FOR_EACH(&maps.mappings, map)
		meet_file(&look, map);
	if (sources->has_python && look.python_table[0] && look.has_module)
		join_python_parts(&look);
	return maps.mappings.count || remote.err == -EPERM;
}

void task_runtimes__forget_files(struct task_runtimes *runtimes)
{
	table__done(&runtimes->plain_files);
	target_files__forget_roots(runtimes->files);
}

void task_runtimes__release(struct task_runtimes *runtimes, struct task_sources *sources)
{
	VEC_FOR_EACH(&sources->go, instance) {
		struct go_file *file = instance->file;

		goroutines__free(instance->goroutines);
		if (--file->users)
			continue;
		table__remove(&runtimes->go_files, &file->identity);
		go_program__free(file->program);
		target_files__close(runtimes->files, file->elf);
		free(file);
	}
	VEC_DONE(&sources->go);
	free(sources->problem);
	*sources = (struct task_sources){};
}

int task_runtimes__sample(struct task_runtimes *runtimes, struct task_sources *sources,
			  uint32_t tid)
{
	uint64_t deadline_ns = clock__monotonic_ns() + MAX_SAMPLE_NS;
	int err = 0;

	if (sources->has_asyncio)
		err = asyncio__sample(&sources->asyncio, tid, runtimes->tally, deadline_ns);
	VEC_FOR_EACH(&sources->go, instance)
		err = err ?: goroutines__sample(instance->goroutines, tid, deadline_ns);
	return err;
}

#include "libtrace/probe/binary.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/elf/gopclntab.h"
#include "libtrace/probe/prototypes.h"
#include "libtrace/sys/procmaps.h"

static bool is_library(const char *file, const char *stem)
{
	if (!text__starts_with(file, stem))
		return false;
	file += strlen(stem);
	if (file[0] == '-' && isdigit((unsigned char)file[1]) && strstr(file, ".so"))
		return true;
	if (text__starts_with(file, ".so"))
		file += strlen(".so");
	else if (!strstr(stem, ".so"))
		return false;
	return !*file || *file == '.' || *file == ' ';
}

bool binary__is_named(const char *path, const char *name)
{
	const char *file = strchr(name, '/') ? path : basename(path);

	if (text__starts_with(file, name) &&
	    (!file[strlen(name)] || strcmp(file + strlen(name), " (deleted)") == 0))
		return true;
	return is_library(file, name) ||
	       (text__starts_with(file, "lib") && is_library(file + strlen("lib"), name));
}

static bool is_native(const struct elf_file *elf)
{
	return elf_file__machine(elf) == NATIVE_MACHINE && elf_file__is_64_bit(elf);
}

/* 0 or a negative errno. */
static int open_own(struct binary *binary, const char *path)
{
	OWNED_FD int path_fd = open(path, O_PATH | O_CLOEXEC);
	struct guarded_file *file = path_fd < 0 ? NULL : guarded_file__open(path_fd);

	if (!file)
		return errno == EINVAL ? -ENOEXEC : -errno;

	OWNED(elf_file) *elf = elf_file__new(file);

	if (!elf || !is_native(elf))
		return -ENOEXEC;
	binary->elf = TAKE_PTR(elf);
	binary->owns_elf = true;
	binary->path = realpath(path, NULL) ?: mem__strdup(path);
	return 0;
}

/* The cache ends in a table of strings, which holds each library's path. */
static int open_from_loader_cache(struct binary *binary, const char *name)
{
	OWNED_FILE FILE *cache = fopen("/etc/ld.so.cache", "re");
	OWNED_MEM char *path = NULL;
	size_t size = 0;

	while (cache && getdelim(&path, &size, '\0', cache) > 0) {
		if (path[0] == '/' && binary__is_named(path, name) && !open_own(binary, path))
			return 0;
	}
	return -ENOENT;
}

static int open_from_path(struct binary *binary, const char *name)
{
	OWNED_MEM char *directories = mem__strdup(getenv("PATH") ?: "/usr/bin:/bin");

	for (char *rest = directories; rest;) {
		const char *directory = strsep(&rest, ":");
		OWNED_MEM char *path = mem__printf("%s/%s", *directory ? directory : ".", name);

		if (access(path, X_OK) == 0)
			return open_own(binary, path);
	}
	return -ENOENT;
}

static int open_unmapped(struct binary *binary, const char *name)
{
	if (strchr(name, '/'))
		return open_own(binary, name);
	return open_from_loader_cache(binary, name) ? open_from_path(binary, name) : 0;
}

static int open_mapped(struct binary *binary, struct target_files *files, const char *name)
{
	OWNED_PROCMAPS maps = {};
	struct file_identity identity;
	uint32_t tgid = binary->mapping.tgid;
	char link[64], program[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/%u/exe", tgid);
	if (!*name && readlink(link, program, sizeof(program) - 1) > 0)
		name = program;

	int err = procmaps__read(&maps, tgid, PROCMAPS_EXECUTABLE);

	VEC_FOR_EACH(&maps.mappings, map) {
		if (!map->inode || !binary__is_named(map->path, name))
			continue;
		binary->mapping.start = map->start;
		binary->mapping.end = map->end;
		binary->mapping.device = map->device;
		binary->mapping.inode = map->inode;
		binary->mapping.path = binary->path = mem__strdup(map->path);
		binary->elf = target_files__open_mapped(files, &binary->mapping, &identity);
		return binary->elf ? 0 : errno == ENOENT ? -ESTALE : -errno;
	}
	return err ?: -ENOENT;
}

static int open_for_process(struct binary *binary, struct target_files *files, const char *name)
{
	int err = open_mapped(binary, files, name);

	if (err != -ENOENT || !*name)
		return err;

	bool is_foreign = target_files__is_foreign(files, &binary->mapping);

	/* A path is taken on trust, since the process may map it later. */
	if (!is_foreign && strchr(name, '/'))
		return open_own(binary, name);
	/* A short name may be a link, as python3 is, to a file that it has mapped. */
	if (!is_foreign) {
		OWNED(binary) *linked = MEM_NEW(struct binary);

		return open_unmapped(linked, name) ? err : open_mapped(binary, files, linked->path);
	}
	if (name[0] != '/')
		return err;
	binary->mapping.path = binary->path = mem__strdup(name);
	binary->elf = target_files__open_path(files, &binary->mapping, name);
	return binary->elf ? 0 : -ENOENT;
}

static int explain(int err, const char *name, uint32_t tgid)
{
	if (err == -ENOEXEC)
		return log_error(err,
				 "%s is not a 64-bit program or library for this machine; "
				 "for a script, name its interpreter",
				 name);
	if (err == -ENOENT && tgid && !strchr(name, '/'))
		return log_error(err,
				 "process %u has no library or program '%s'; see /proc/%u/maps",
				 tgid, name, tgid);
	if (err == -ENOENT && !strchr(name, '/'))
		return log_error(err, "there is no library or program '%s'; give its path", name);
	return log_errno(err, "cannot open %s", *name ? name : "the target's program");
}

struct binary *binary__open(struct target_files *files, const char *name, uint32_t tgid)
{
	OWNED(binary) *binary = MEM_NEW(struct binary);

	binary->mapping.tgid = binary->mapping.tid = tgid;

	int err = tgid ? open_for_process(binary, files, name) : open_unmapped(binary, name);

	if (err || !is_native(binary->elf)) {
		errno = -explain(err ?: -ENOEXEC, name, tgid);
		return NULL;
	}

	OWNED(gopclntab) *go_functions = gopclntab__open(binary->elf);

	binary->is_go = go_functions != NULL;
	binary->mapping.path = binary->path;
	return TAKE_PTR(binary);
}

void binary__free(struct binary *binary)
{
	if (!binary)
		return;
	if (binary->owns_elf)
		elf_file__free(binary->elf);
	free(binary->path);
	free(binary);
}

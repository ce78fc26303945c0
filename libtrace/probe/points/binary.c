#include "libtrace/probe/points/binary.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "bpf/abi/unwind/arch.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/elf/gopclntab.h"
#include "libtrace/guard/file_proxy.h"
#include "libtrace/guard/rootfs.h"
#include "libtrace/elf/elf_symbols.h"
#include "libtrace/sys/procinfo.h"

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
	/* musl's C library is its loader. */
	if (text__starts_with(file, "ld-musl-") && (!strcmp(name, "c") || !strcmp(name, "libc")))
		return true;
	return is_library(file, name) ||
	       (text__starts_with(file, "lib") && is_library(file + strlen("lib"), name));
}

/* These are part of libc from glibc 2.34 on, and always in musl. */
static bool may_be_in_libc(const char *name)
{
	static const char *const files[] = { "libpthread.so.0", "librt.so.1", "libdl.so.2",
					     "libutil.so.1", "libanl.so.1" };

	for (size_t i = 0; i < ARRAY_SIZE(files); i++) {
		if (binary__is_named(files[i], name))
			return true;
	}
	return false;
}

static void count_function(void *context, const struct elf_symbol *symbol, const char *name)
{
	*(size_t *)context += symbol->type == STT_FUNC && !strstr(name, "_version_placeholder");
}

/* What glibc leaves of such a library, for programs that were linked with it. */
static bool is_placeholder(const struct elf_file *elf)
{
	size_t functions = 0;

	return elf_symbols__walk_named(elf, SHT_DYNSYM, BINARY_MAX_NAME_BYTES, count_function,
				       &functions) &&
	       !functions;
}

const struct procmap *binary__find_mapping(const struct procmaps *maps, const char *name,
					   const char *own_path)
{
	const char *names[] = { name, own_path, may_be_in_libc(name) ? "c" : NULL };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		VEC_FOR_EACH(&maps->mappings, map) {
			if (names[i] && map->inode && binary__is_named(map->path, names[i]))
				return map;
		}
	}
	return NULL;
}

static bool is_native(const struct elf_file *elf)
{
	return elf_file__machine(elf) == ARCH_ELF_MACHINE && elf_file__is_64_bit(elf);
}

/* 0 or a negative errno. */
static int open_own(struct binary *binary, const char *path, int access_mode)
{
	char real[PATH_MAX];
	OWNED_FD int path_fd = rootfs__resolve(path, access_mode, real);

	if (path_fd < 0)
		return path_fd;

	struct guarded_file *file = guarded_file__open(path_fd);

	if (!file)
		return errno == EINVAL ? -ENOEXEC : -errno;

	OWNED(elf_file) *elf = elf_file__new(file);

	if (!elf || !is_native(elf))
		return !elf && errno == ETIMEDOUT ? -ETIMEDOUT : -ENOEXEC;
	binary->elf = TAKE_PTR(elf);
	binary->owns_elf = true;
	binary->path = mem__strdup(real);
	return 0;
}

/* The cache ends in a table of strings, which holds each library's path. */
static int open_from_loader_cache(struct binary *binary, const char *name)
{
	OWNED_FILE FILE *cache = fopen("/etc/ld.so.cache", "re");
	OWNED_MEM char *path = NULL;
	size_t size = 0;

	while (cache && getdelim(&path, &size, '\0', cache) > 0) {
		if (path[0] == '/' && binary__is_named(path, name) && !open_own(binary, path, F_OK))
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
		int err = open_own(binary, path, X_OK);

		if (!err || err == -ENOEXEC || err == -ETIMEDOUT)
			return err;
	}
	return -ENOENT;
}

static int open_unmapped(struct binary *binary, const char *name)
{
	if (strchr(name, '/'))
		return open_own(binary, name, F_OK);
	return open_from_loader_cache(binary, name) ? open_from_path(binary, name) : 0;
}

static int open_mapped(struct binary *binary, struct target_files *files, const char *name)
{
	OWNED_PROCMAPS maps = {};
	struct file_identity identity;
	char link[64], program[PATH_MAX] = "";

	snprintf(link, sizeof(link), "/proc/%u/exe", binary->mapping.tid);
	if (!*name && readlink(link, program, sizeof(program) - 1) > 0)
		name = program;

	int err = procmaps__read(&maps, binary->mapping.tid, PROCMAPS_EXECUTABLE);
	const struct procmap *map = binary__find_mapping(&maps, name, NULL);

	if (!map)
		return err ?: -ENOENT;
	binary->mapping.start = map->start;
	binary->mapping.end = map->end;
	binary->mapping.device = map->device;
	binary->mapping.inode = map->inode;
	binary->mapping.path = binary->path = mem__strdup(map->path);
	binary->elf = target_files__open_mapped(files, &binary->mapping, &identity);
	return binary->elf ? 0 : errno == ENOENT ? -ESTALE : -errno;
}

static int open_for_process(struct binary *binary, struct target_files *files, const char *name)
{
	int err = open_mapped(binary, files, name);

	if (err != -ENOENT || !*name)
		return err;

	bool is_foreign = target_files__is_foreign(files, &binary->mapping);

	/* A path is taken on trust, since the process may map it later. */
	if (!is_foreign && strchr(name, '/'))
		return open_own(binary, name, F_OK);
	/* A short name may be a link, as python3 is, to a file that it has mapped. */
	if (!is_foreign) {
		OWNED(binary) *linked = MEM_NEW(struct binary);

		return open_unmapped(linked, name) ? err : open_mapped(binary, files, linked->path);
	}
	if (name[0] != '/')
		return err;
	binary->mapping.path = binary->path = mem__strdup(name);
	binary->elf = target_files__open_path(files, &binary->mapping, name);
	return binary->elf ? 0 : errno == ETIMEDOUT ? -ETIMEDOUT : -ENOENT;
}

static int explain(int err, const char *name, uint32_t tgid)
{
	if (err == -ETIMEDOUT)
		return log_error(
			err,
			"the file system did not answer for %s; check its FUSE or network mount",
			*name ? name : "the target's program");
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

struct id_list binary__list_threads(uint32_t tgid)
{
	struct id_list threads = {};
	char path[32];

	snprintf(path, sizeof(path), "/proc/%u/task", tgid);

	DIR *directory = opendir(path);

	for (struct dirent *entry; directory && (entry = readdir(directory));) {
		if (isdigit((unsigned char)entry->d_name[0]))
			VEC_PUSH(&threads.ids, strtoul(entry->d_name, NULL, 10));
	}
	if (directory)
		closedir(directory);
	return threads;
}

uint32_t binary__live_thread(uint32_t tgid)
{
	struct procinfo info;

	if (procinfo__read(tgid, &info) || !info.has_exited)
		return tgid;

	OWNED_VEC struct id_list threads = binary__list_threads(tgid);

	return threads.ids.count > 1 ? threads.ids.items[1] : tgid;
}

struct binary *binary__find(struct target_files *files, const char *name, uint32_t tgid)
{
	OWNED(binary) *binary = MEM_NEW(struct binary);

	file_proxy__start();
	binary->mapping.tgid = tgid;
	binary->mapping.tid = tgid ? binary__live_thread(tgid) : 0;

	int err = tgid ? open_for_process(binary, files, name) : open_unmapped(binary, name);

	if (may_be_in_libc(name) && (err ? err == -ENOENT : is_placeholder(binary->elf)))
		return binary__find(files, "c", tgid);
	if (err || !is_native(binary->elf)) {
		errno = err ? -err : ENOEXEC;
		return NULL;
	}

	OWNED(gopclntab) *go_functions = gopclntab__open(binary->elf);

	binary->is_go = go_functions != NULL;
	binary->mapping.path = binary->path;
	return TAKE_PTR(binary);
}

struct binary *binary__open(struct target_files *files, const char *name, uint32_t tgid)
{
	struct binary *binary = binary__find(files, name, tgid);

	if (!binary)
		errno = -explain(-errno, name, tgid);
	return binary;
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

#include "libtrace/probe/follow/probed_files.h"

#include <string.h>
#include <sys/stat.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"

#define MAX_FILES 4096
#define MAX_MOUNT_NAMESPACES 4096

/* Addresses lie above every other kind of owner. */
static uint64_t owner_of(const struct probed_file *file)
{
	return 1ULL << 63 | (uintptr_t)file->binary;
}

static int define_events(struct probed_files *files, struct probed_file *file)
{
	struct attach_request request = { .binary = file->binary,
					  .ret_events = &file->events,
					  .owner = owner_of(file),
					  .is_repeated = file->was_attached };

	if (!probe_plan__has_tickets(files->attacher->plan))
		return 0;
	return attacher__add_file(files->attacher, &request);
}

static struct maps_identity identity_of(const struct binary *binary)
{
	struct maps_identity identity = { binary->mapping.device, binary->mapping.inode };
	struct guarded_file *file = identity.inode ? NULL : elf_file__source(binary->elf);

	if (file)
		guarded_file__maps_identity(file, &identity);
	return identity;
}

static int remember(struct probed_files *files, struct maps_identity identity, int index)
{
	return *(int *)table__insert(&files->by_identity, &identity, NULL) = index;
}

int probed_files__start(struct probed_files *files)
{
	struct binary *binary = files->points->binaries.items[0];

	files->by_identity = TABLE_OF(struct maps_identity, int);
	files->by_mount_ns = TABLE_OF(uint32_t, int);
	VEC_PUSH(&files->all, (struct probed_file){ .binary = binary });
	remember(files, identity_of(binary), 0);
	return define_events(files, &files->all.items[0]);
}

void probed_files__done(struct probed_files *files)
{
	VEC_FOR_EACH(&files->all, file)
		VEC_DONE(&file->events);
	VEC_DONE(&files->all);
	table__done(&files->by_identity);
	table__done(&files->by_mount_ns);
}

static void warn_once(struct probed_files *files, const char *path, uint32_t tgid, const char *why)
{
	if (!files->has_warned)
		log_warn("process %u is not probed, nor any other that uses its %s: %s", tgid, path,
			 why);
	files->has_warned = true;
}

static void drop_binary(struct probed_files *files, struct binary *binary)
{
	if (!binary->owns_elf)
		target_files__close(files->points->files, binary->elf);
	binary__free(binary);
}

static bool is_same_build(const struct elf_file *a, const struct elf_file *b)
{
	return elf_file__build_id(a) && elf_file__build_id(b) &&
	       strcmp(elf_file__build_id(a), elf_file__build_id(b)) == 0 &&
	       elf_file__size(a) == elf_file__size(b);
}

/* Takes the binary if it returns an index, and otherwise returns -1. */
static int revive_file(struct probed_files *files, struct binary *binary)
{
	VEC_FOR_EACH(&files->all, file) {
		if (!file->is_retired || !is_same_build(file->binary->elf, binary->elf))
			continue;

		struct binary old = *file->binary;

		*file->binary = *binary;
		*binary = old;
		drop_binary(files, binary);
		file->is_retired = false;
		define_events(files, file);
		return (int)(file - files->all.items);
	}
	return -1;
}

/* Takes the binary. */
static int add_file(struct probed_files *files, struct binary *binary)
{
	int revived = revive_file(files, binary);

	if (revived >= 0)
		return revived;

	struct probe_plan *plan = files->attacher->plan;
	struct probed_file file = { .binary = binary };
	size_t first_site = plan->sites.count;
	int err = probe_plan__add_file(plan, files->points, binary);

	if (err || plan->sites.count == first_site) {
		warn_once(files, binary->path, binary->mapping.tgid,
			  err == -ENOSPC ? "the target has too many such files; narrow it"
			  : err		 ? "the values cannot be read there"
					 : "nothing there matches");
		drop_binary(files, binary);
		file.binary = NULL;
	} else {
		VEC_PUSH(&files->points->binaries, binary);
		if (attacher__store_sites(files->attacher, first_site) ||
		    define_events(files, &file))
			file.binary = NULL;
	}
	VEC_PUSH(&files->all, file);
	return (int)files->all.count - 1;
}

static int open_mapped(struct probed_files *files, const char *name, uint32_t tgid,
		       const struct procmap *map)
{
	struct binary *binary = NULL;

	errno = ENOSPC;
	if (files->all.count < MAX_FILES)
		binary = binary__find(files->points->files, name, tgid)
				 ?: binary__find(files->points->files, map->path, tgid);
	if (!binary) {
		/* It may have gone meanwhile. */
		if (errno != ENOENT && errno != ESTALE && errno != ESRCH)
			warn_once(files, map->path, tgid, strerror(errno));
		return -1;
	}

	/* A placeholder such as libpthread leads to another file. */
	struct maps_identity identity = identity_of(binary);
	const int *known = table__find(&files->by_identity, &identity);
	int index = known ? *known : remember(files, identity, add_file(files, binary));

	if (known)
		drop_binary(files, binary);
	return remember(files, (struct maps_identity){ map->device, map->inode }, index);
}

int probed_files__find_mapped(struct probed_files *files, uint32_t tgid, uint32_t mount_ns,
			      const struct procmaps *maps)
{
	if (!*files->points->spec.binary)
		return 0;
	if (files->attacher->links.is_detached)
		return -1;

	OWNED_MEM char *name = probe_points__name_file(files->points, tgid);
	const struct procmap *map = binary__find_mapping(
		maps, name,
		probe_points__vary_by_process(files->points) ? NULL
							     : files->all.items[0].binary->path);

	if (!map)
		return -1;

	const int *known = table__find(&files->by_identity,
				       &(struct maps_identity){ map->device, map->inode });
	int index = known ? *known : open_mapped(files, name, tgid, map);

	if (files->by_mount_ns.count >= MAX_MOUNT_NAMESPACES)
		table__done(&files->by_mount_ns);
	if (index >= 0) {
		*(int *)table__insert(&files->by_mount_ns, &mount_ns, NULL) = index;
		files->all.items[index].is_wanted = true;
	}
	return index;
}

int probed_files__guess(const struct probed_files *files, uint32_t mount_ns)
{
	const int *known = table__find(&files->by_mount_ns, &mount_ns);
	struct stat own;

	if (!*files->points->spec.binary ||
	    (!stat("/proc/self/ns/mnt", &own) && own.st_ino == mount_ns &&
	     !files->all.items[0].binary->mapping.tgid))
		return 0;
	return known ? *known : -1;
}

static void forget(struct table *table, int index)
{
	for (size_t i = table->count; i--;) {
		OWNED_MEM void *key = mem__copy(table__key(table, i), table->key_size);

		if (*(int *)table__value(table, i) == index)
			table__remove(table, key);
	}
}

static struct guarded_file *stay_closed(void *context)
{
	return NULL;
}

void probed_files__retire(struct probed_files *files)
{
	for (size_t i = 1; i < files->all.count; i++) {
		struct probed_file *file = &files->all.items[i];

		if (!file->is_wanted && !file->is_retired && file->binary) {
			attacher__remove_events(files->attacher, owner_of(file), &file->events);
			elf_file__park(file->binary->elf, stay_closed, NULL);
			forget(&files->by_identity, (int)i);
			forget(&files->by_mount_ns, (int)i);
			file->is_retired = true;
		}
		file->is_wanted = false;
	}
}

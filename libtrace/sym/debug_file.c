#include "libtrace/sym/debug_file.h"

#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <zlib.h>

#include "libtrace/base/mem.h"
#include "libtrace/elf/debug_links.h"

#define MAX_CHECKSUMMED_BYTES (2ULL << 30)
#define CHECKSUM_STEP_BYTES (256 << 10)

char *debug_file__path(const char *build_id)
{
	return mem__printf(DEBUG_DIRECTORY "/.build-id/%.2s/%s.debug", build_id, build_id + 2);
}

static bool has_linked_checksum(const struct elf_file *stripped, const struct elf_file *candidate)
{
	OWNED_MEM uint8_t *buffer = mem__alloc(CHECKSUM_STEP_BYTES, 1);
	uint64_t size = elf_file__size(candidate);
	struct debug_link link;
	uint32_t checksum = 0;

	if (!debug_links__read(stripped, &link) || size > MAX_CHECKSUMMED_BYTES)
		return false;
	for (uint64_t done = 0; done < size; done += CHECKSUM_STEP_BYTES) {
		size_t step = MIN(size - done, CHECKSUM_STEP_BYTES);

		if (elf_file__read(candidate, done, buffer, step))
			return false;
		checksum = crc32(checksum, buffer, step);
	}
	return checksum == link.checksum;
}

static void refuse(struct debug_file *debug, struct elf_file *candidate, const char *path)
{
	if (!debug->refused_path)
		debug->refused_path = mem__strdup(path);
	target_files__close(debug->files, candidate);
}

/* Without asking the file system, which may hang. */
static uid_t owner_of(const struct elf_file *elf)
{
	const struct guarded_file *file = elf_file__source(elf);
	struct statx status;

	if (!file || statx(guarded_file__fd(file), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
			   STATX_UID, &status))
		return (uid_t)-1;
	return status.stx_uid;
}

/*
 * Its names serve every process that maps the stripped file, and any user can make a root of their
 * own around the host's libc.
 */
static bool may_speak_for(const struct elf_file *candidate, const struct elf_file *stripped)
{
	uid_t owner = owner_of(candidate);

	return owner == 0 || (owner != (uid_t)-1 && owner == owner_of(stripped));
}

/* `root` is the mapping whose process's root to look in, or NULL for ours. */
static struct elf_file *open_matching(struct debug_file *debug, const struct mapped_file *root,
				      const char *path, const char *build_id)
{
	struct elf_file *candidate =
		path ? target_files__open_path(debug->files, root, path) : NULL;

	if (candidate && root && !may_speak_for(candidate, debug->stripped)) {
		target_files__close(debug->files, candidate);
		return NULL;
	}
	if (candidate && strcmp(elf_file__build_id(candidate) ?: "", build_id ?: "") != 0) {
		refuse(debug, candidate, path);
		return NULL;
	}
	return candidate;
}

static struct elf_file *open_by_id(struct debug_file *debug, const struct mapped_file *root,
				   const char *build_id)
{
	OWNED_MEM char *path = build_id ? debug_file__path(build_id) : NULL;

	return open_matching(debug, root, path, build_id);
}

/* A file with no build-id is left for confirm() to check, as that means reading all of it. */
static struct elf_file *open_by_link(struct debug_file *debug, const struct mapped_file *root)
{
	static const struct {
		const char *before, *after;
	} places[] = { { "", "" }, { "", "/.debug" }, { DEBUG_DIRECTORY, "" } };
	OWNED_MEM char *copy = mem__strdup(debug->mapping->path);
	const char *directory = dirname(copy);
	struct debug_link link;

	if (!debug_links__read(debug->stripped, &link))
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
		OWNED_MEM char *path = mem__printf("%s%s%s/%s", places[i].before, directory,
						   places[i].after, link.name);
		/* A debug file may have the name of the file that it belongs to. */
		if (strcmp(path, debug->mapping->path) == 0)
			continue;

		struct elf_file *found =
			open_matching(debug, root, path, elf_file__build_id(debug->stripped));
		if (found)
			return found;
	}
	return NULL;
}

static struct elf_file *open_in_root(struct debug_file *debug, const struct mapped_file *root)
{
	return open_by_id(debug, root, elf_file__build_id(debug->stripped))
		       ?: open_by_link(debug, root);
}

static struct elf_file *confirm(struct debug_file *debug, struct elf_file *candidate)
{
	struct debug_link link;

	if (!candidate || elf_file__build_id(candidate) ||
	    has_linked_checksum(debug->stripped, candidate))
		return candidate;
	refuse(debug, candidate,
	       debug_links__read(debug->stripped, &link) ? link.name : "its debug file");
	return NULL;
}

/* Takes the path, which may be NULL or relative. realpath() could hang on a home directory. */
static struct elf_file *open_cached(struct debug_file *debug, char *path, const char *build_id)
{
	OWNED_MEM char *given = path;
	OWNED_MEM char *directory = given && given[0] != '/' ? getcwd(NULL, 0) : NULL;
	OWNED_MEM char *absolute = directory ? mem__printf("%s/%s", directory, given) : NULL;

	return open_matching(debug, NULL, absolute ?: given, build_id);
}

static struct elf_file *open_from_debuginfod(struct debug_file *debug, const char *build_id)
{
	if (!build_id)
		return NULL;

	struct elf_file *found = open_cached(debug, debuginfod__cached_path(build_id), build_id);
	if (found || !debug->debuginfod)
		return found;
	return open_cached(debug, debuginfod__fetch(debug->debuginfod, build_id), build_id);
}

/* With a root, looks only there. */
static struct elf_file *open_supplement(struct debug_file *debug, const struct mapped_file *root,
					const struct elf_file *dwarf)
{
	OWNED_MEM char *id = NULL;
	OWNED_MEM char *link = debug_links__supplement(dwarf, &id);

	if (!link)
		return NULL;

	OWNED_MEM char *copy = mem__strdup(debug->mapping->path);
	OWNED_MEM char *path = mem__printf("%s/%s", link[0] == '/' ? "" : dirname(copy), link);
	struct elf_file *found =
		open_by_id(debug, root, id) ?: open_matching(debug, root, path, id);
	return found || root ? found : open_from_debuginfod(debug, id);
}

void debug_file__search_target(struct debug_file *debug, bool with_supplement)
{
	if (!target_files__is_foreign(debug->files, debug->mapping))
		return;
	debug->found = open_in_root(debug, debug->mapping);
	if (with_supplement)
		debug->supplement =
			open_supplement(debug, debug->mapping, debug->found ?: debug->stripped);
}

struct elf_file *debug_file__get(struct debug_file *debug)
{
	if (debug->searched)
		return debug->found;

	debug->searched = true;
	debug->found = confirm(debug, debug->found);
	if (!debug->found)
		debug->found = confirm(debug, open_in_root(debug, NULL));
	if (!debug->found)
		debug->found = open_from_debuginfod(debug, elf_file__build_id(debug->stripped));
	return debug->found;
}

struct elf_file *debug_file__supplement(struct debug_file *debug, const struct elf_file *dwarf)
{
	if (!debug->supplement)
		debug->supplement = open_supplement(debug, NULL, dwarf);
	return debug->supplement;
}

void debug_file__done(struct debug_file *debug)
{
	free(debug->refused_path);
}

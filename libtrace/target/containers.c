#include "libtrace/target/containers.h"

#include <dirent.h>
#include <fcntl.h>
#include <jansson.h>
#include <malloc.h>
#include <stdarg.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/table.h"
#include "libtrace/base/text.h"
#include "libtrace/guard/file_proxy.h"
#include "libtrace/guard/guarded_file.h"
#include "libtrace/guard/rootfs.h"

#define MAX_LIST_BYTES (8 << 20)
#define MAX_CONFIG_BYTES (2 << 20)
/* Parsed JSON can take thirty times its size. */
#define MAX_USERS_JSON_BYTES (128 << 10)
#define MAX_NAME_BYTES 400
/* A user can make cgroups and large files at will, so hers get 2% of the time, or 0.5 s at once. */
#define REST_PER_SEARCH 50
#define MAX_REST_OWED_NS (25 * NSEC_PER_SEC)
#define OWNED_SECRET __attribute__((cleanup(release_secret)))
#define OWNED_JSON __attribute__((cleanup(json_decrefp)))

/* Ours; the host's, from a container in its PID namespace; and where kubectl debug mounts that. */
static const char *const root_paths[] = { "/", "/proc/1/root", "/host" };
static const char *const containerd_states[] = {
	"run/containerd",
	"run/k3s/containerd",
	"run/k0s/containerd",
	"var/snap/microk8s/common/run/containerd",
};

struct search {
	int root_fd;
	const char *id;
	uint32_t uid;
};

/* Users whose files did not answer. They are not waited for twice. */
static struct table hung_uids = { .key_size = sizeof(uint32_t), .value_size = sizeof(bool) };

/* By uid: when the rest that her searches have earned will be over. */
static struct table rests = { .key_size = sizeof(uint32_t), .value_size = sizeof(uint64_t) };

/* What is merely freed would be in a core dump, and in each child that we fork. */
static void wipe_and_free(void *memory)
{
	if (memory)
		explicit_bzero(memory, malloc_usable_size(memory));
	free(memory);
}

static void release_secret(char **text)
{
	wipe_and_free(*text);
}

/* The text of a regular file of the search's user, or NULL. It may hold secrets. */
static PRINTF_LIKE(3) char *read_text(const struct search *search, size_t max_bytes,
				      const char *format, ...)
{
	char path[PATH_MAX];
	struct stat status;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);
	if (table__find(&hung_uids, &search->uid))
		return NULL;

	OWNED_FD int fd =
		rootfs__find(search->root_fd, path, search->uid ? O_NOFOLLOW : 0, &status);
	bool is_fit = fd >= 0 && (uint64_t)status.st_size <= max_bytes &&
		      (!search->uid || status.st_uid == search->uid);
	OWNED(guarded_file) *file = is_fit ? guarded_file__open(fd) : NULL;
	ssize_t size = is_fit ? -errno : MIN(fd, -1);
	OWNED_SECRET char *text = file ? mem__alloc(status.st_size + 1, 1) : NULL;

	if (file)
		size = guarded_file__read(file, 0, text, status.st_size);
	if (size == -ETIMEDOUT && search->uid)
		table__insert(&hung_uids, &search->uid, NULL);
	return size > 0 ? TAKE_PTR(text) : NULL;
}

/* The value that the text starts with. */
static json_t *parse(const struct search *search, const char *text)
{
	size_t max_bytes = search->uid ? MAX_USERS_JSON_BYTES : MAX_CONFIG_BYTES;

	json_set_alloc_funcs(malloc, wipe_and_free);
	return text ? json_loadb(text, strnlen(text, max_bytes),
				 JSON_DISABLE_EOF_CHECK | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL,
				 NULL)
		    : NULL;
}

static const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text && *text ? text : NULL;
}

/* CRI-O and cri-dockerd call theirs k8s_CONTAINER_POD_NAMESPACE_UID_ATTEMPT. */
static char *from_runtimes_name(const char *name)
{
	OWNED_MEM char *copy = name ? mem__strdup(name) : NULL;
	char *rest = copy, *fields[6] = {};

	if (!name)
		return NULL;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		fields[i] = strsep(&rest, "_");
	if (!fields[5] || strcmp(fields[0], "k8s") != 0)
		return mem__strdup(name);
	return mem__printf("%s/%s/%s", fields[3], fields[2], fields[1]);
}

static char *in_docker(const struct search *search, const char *store)
{
	OWNED_SECRET char *text = read_text(search, MAX_CONFIG_BYTES,
					    "%s/containers/%s/config.v2.json", store, search->id);
	OWNED_JSON json_t *config = parse(search, text);
	const char *name = text_at(config, "Name");

	return from_runtimes_name(name ? name + (*name == '/') : NULL);
}

/* The list has every container, so only the one's own record is parsed. */
static char *in_list(const struct search *search, const char *list)
{
	OWNED_MEM char *quoted = mem__printf("\"%s\"", search->id);
	const char *found = list ? strstr(list, quoted) : NULL;

	for (int tries = 0; found && tries < 8; tries++, found = strstr(found + 1, quoted)) {
		OWNED_JSON json_t *record = parse(search, memrchr(list, '{', found - list));

		if (strcmp(text_at(record, "id") ?: "", search->id) == 0)
			return from_runtimes_name(json_string_value(
				json_array_get(json_object_get(record, "names"), 0)));
	}
	return NULL;
}

/* That of podman and CRI-O. */
static char *in_storage(const struct search *search, const char *store)
{
	static const char *const drivers[] = { "overlay", "vfs", "btrfs", "zfs" };
	char *name = NULL;

	for (size_t i = 0; !name && i < 2 * ARRAY_SIZE(drivers); i++) {
		OWNED_SECRET char *list =
			read_text(search, MAX_LIST_BYTES, "%s/%s-containers/%scontainers.json",
				  store, drivers[i / 2], i % 2 ? "volatile-" : "");

		name = in_list(search, list);
	}
	return name;
}

static char *in_containerd(const struct search *search, const char *state, const char *space)
{
	OWNED_SECRET char *text = read_text(search, MAX_CONFIG_BYTES,
					    "%s/io.containerd.runtime.v2.task/%s/%s/config.json",
					    state, space, search->id);
	OWNED_JSON json_t *config = parse(search, text);
	const json_t *notes = json_object_get(config, "annotations");
	const char *namespace = text_at(notes, "io.kubernetes.cri.sandbox-namespace");
	const char *pod = text_at(notes, "io.kubernetes.cri.sandbox-name");

	if (namespace && pod)
		return mem__printf("%s/%s/%s", namespace, pod,
				   text_at(notes, "io.kubernetes.cri.container-name") ?: "POD");
	return from_runtimes_name(text_at(notes, "nerdctl/name"));
}

/* The kubelet links POD_NAMESPACE_CONTAINER-ID.log, under any runtime, once it has started. */
static char *in_kubelets_logs(const struct search *search)
{
	OWNED_FD int path_fd =
		rootfs__find(search->root_fd, "var/log/containers", O_DIRECTORY, NULL);
	OWNED_FD int fd = path_fd < 0 ? -1 : openat(path_fd, ".", O_RDONLY | O_CLOEXEC);
	OWNED_MEM char *ending = mem__printf("-%s.log", search->id);
	DIR *directory = fd < 0 ? NULL : fdopendir(TAKE_FD(fd));
	char *name = NULL;

	if (!directory)
		return NULL;
	for (struct dirent *entry; !name && (entry = readdir(directory));) {
		char *rest = entry->d_name;

		if (!text__ends_with(rest, ending))
			continue;
		rest[strlen(rest) - strlen(ending)] = '\0';

		const char *pod = strsep(&rest, "_"), *namespace = strsep(&rest, "_");

		name = rest ? mem__printf("%s/%s/%s", namespace, pod, rest) : NULL;
	}
	closedir(directory);
	return name;
}

static char *in_moved_docker(const struct search *search)
{
	OWNED_SECRET char *text = read_text(search, MAX_CONFIG_BYTES, "etc/docker/daemon.json");
	OWNED_JSON json_t *settings = parse(search, text);
	const char *store = text_at(settings, "data-root");

	return store ? in_docker(search, store) : NULL;
}

static char *in_moved_storage(const struct search *search)
{
	OWNED_SECRET char *text =
		read_text(search, MAX_CONFIG_BYTES, "etc/containers/storage.conf");
	char store[256];

	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		if (sscanf(line, " graphroot = %*[\"']%255[^\"']", store) == 1)
			return in_storage(search, store);
	}
	return NULL;
}

static char *in_hosts_stores(const struct search *search)
{
	char *name = NULL;

	for (size_t i = 0; !name && i < ARRAY_SIZE(containerd_states); i++)
		name = in_containerd(search, containerd_states[i], "k8s.io");
	name = name ?: in_moved_docker(search) ?: in_docker(search, "var/lib/docker");
	name = name ?: in_moved_storage(search) ?: in_storage(search, "var/lib/containers/storage");
	name = name ?: in_docker(search, "var/snap/docker/common/var-lib-docker");
	return name ?: in_containerd(search, containerd_states[0], "default")
		    ?: in_kubelets_logs(search);
}

/* From the file, since a name service may be slow, and would be ours and not the host's. */
static char *find_home(const struct search *search)
{
	OWNED_MEM char *users = read_text(&(struct search){ .root_fd = search->root_fd },
					  MAX_LIST_BYTES, "etc/passwd");

	for (char *rest = users, *line; (line = strsep(&rest, "\n"));) {
		char *fields[6];

		for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
			fields[i] = strsep(&line, ":");
		if (fields[5] && strtoul(fields[2], NULL, 10) == search->uid)
			return mem__strdup(fields[5]);
	}
	return NULL;
}

static char *in_users_stores(const struct search *search)
{
	OWNED_MEM char *home = find_home(search);

	if (!home)
		return NULL;

	OWNED_MEM char *storage = mem__printf("%s/.local/share/containers/storage", home);
	OWNED_MEM char *docker = mem__printf("%s/.local/share/docker", home);

	/* Before the first file that another user controls. */
	file_proxy__start();
	return in_storage(search, storage) ?: in_docker(search, docker);
}

static bool is_own_root(int fd)
{
	struct stat own, other;

	return !stat("/", &own) && !fstat(fd, &other) && own.st_dev == other.st_dev &&
	       own.st_ino == other.st_ino;
}

static char *in_any_root(const char *id, uint32_t uid)
{
	char *name = NULL;

	for (size_t i = 0; !name && i < ARRAY_SIZE(root_paths); i++) {
		OWNED_FD int fd = open(root_paths[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
		struct search search = { fd, id, uid };

		if (fd >= 0 && (!i || !is_own_root(fd)))
			name = uid ? in_users_stores(&search) : in_hosts_stores(&search);
	}
	return name;
}

static char *within_users_share(const char *id, uint32_t uid)
{
	uint64_t *rested_ns = table__insert(&rests, &uid, NULL), now_ns = clock__monotonic_ns();

	if (*rested_ns > now_ns + MAX_REST_OWED_NS)
		return NULL;

	char *name = in_any_root(id, uid);

	*rested_ns = MAX(*rested_ns, now_ns) + (clock__monotonic_ns() - now_ns) * REST_PER_SEARCH;
	return name;
}

char *containers__find_name(const char *id, uint32_t uid)
{
	char *name = uid ? within_users_share(id, uid) : in_any_root(id, 0);

	if (name && (!*name || strlen(name) > MAX_NAME_BYTES))
		free(TAKE_PTR(name));
	if (name)
		text__make_printable(name);
	return name;
}

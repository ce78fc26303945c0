#include "libtrace/target/cgroup_path.h"

#include <ctype.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"

/* ID, RUNTIME-ID, RUNTIME-ID.scope or SLICE:RUNTIME:ID. Returns the ID's start, or NULL. */
static const char *find_container_id(const char *part, const char *parent)
{
	size_t length = strlen(part) - (text__ends_with(part, ".scope") ? strlen(".scope") : 0);

	if (length < CONTAINER_ID_DIGITS || strstr(part, "conmon-"))
		return NULL;

	const char *id = part + length - CONTAINER_ID_DIGITS;

	if (strspn(id, "0123456789abcdef") != CONTAINER_ID_DIGITS)
		return NULL;
	/* podman's pods have IDs too. */
	if (id == part)
		return strcmp(parent, "libpod_parent") == 0 ? NULL : id;
	return id[-1] == '-' || id[-1] == ':' ? id : NULL;
}

static bool is_unit(const char *part)
{
	static const char *const endings[] = { ".service", ".scope", ".socket", ".mount", ".swap" };

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		if (text__ends_with(part, endings[i]))
			return true;
	}
	return false;
}

/* podUID, or kubepods-QOS-podUID.slice. A static pod's UID has no dashes. */
static bool is_pod(const char *part)
{
	const char *pod = text__starts_with(part, "pod") ? part : strstr(part, "-pod");

	return pod && strspn(strchr(pod, 'd') + 1, "0123456789abcdef-_") >= 32;
}

static bool is_user_manager(const char *part, uint32_t *ret_uid)
{
	char *end;

	if (!text__starts_with(part, "user@") || !isdigit((unsigned char)part[strlen("user@")]))
		return false;
	*ret_uid = strtoul(part + strlen("user@"), &end, 10);
	return strcmp(end, ".service") == 0;
}

void cgroup_path__unescape(char *unit)
{
	char *to = unit;

	for (const char *from = unit; *from; to++) {
		bool is_escape = text__starts_with(from, "\\x") && from[2] >= '2' &&
				 from[2] <= '7' && isxdigit((unsigned char)from[3]);

		if (is_escape)
			*to = (char)strtoul((char[]){ from[2], from[3], '\0' }, NULL, 16);
		else
			*to = *from;
		from += is_escape ? 4 : 1;
	}
	*to = '\0';
}

struct cgroup_path cgroup_path__parse(const char *path)
{
	OWNED_MEM char *copy = mem__strdup(path);
	struct cgroup_path found = {};
	const char *parent = "";
	char *rest = NULL;

	for (char *part = strtok_r(copy, "/", &rest); part;
	     parent = part, part = strtok_r(NULL, "/", &rest)) {
		const char *id = find_container_id(part, parent);
		uint32_t uid = 0;

		if (found.ends_in_container || is_user_manager(parent, &uid)) {
			/* Only the outermost is the host's own word. */
			found.uid = found.realm_length ? found.uid : uid;
			found.realm_length = part - copy;
		}
		found.is_in_pod = is_pod(parent);
		found.ends_in_container = id;
		found.ends_in_unit = is_unit(part) || text__ends_with(part, ".slice");
		if (id)
			memcpy(found.container_id, id, CONTAINER_ID_DIGITS);
		if (is_unit(part))
			snprintf(found.unit, sizeof(found.unit), "%s", part);
	}
	cgroup_path__unescape(found.unit);
	return found;
}

char *cgroup_path__name(const char *path)
{
	struct cgroup_path parts = cgroup_path__parse(path);
	char *name = *parts.container_id ? mem__printf("%.12s", parts.container_id)
					 : mem__strdup(*parts.unit ? parts.unit : path);

	text__make_printable(name);
	return name;
}

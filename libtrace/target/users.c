#include "libtrace/target/users.h"

#include <pwd.h>
#include <string.h>

#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"

/* Not getpwnam(), which a static program cannot use, and which may wait for a directory server. */
static uint64_t find_local_user(const char *name)
{
	OWNED_FILE FILE *file = fopen("/etc/passwd", "re");

	for (const struct passwd *user; file && (user = fgetpwent(file));) {
		if (strcmp(user->pw_name, name) == 0)
			return user->pw_uid;
	}
	return UINT32_MAX;
}

const char *users__set_uid(const struct cli_option *row, const char *value)
{
	uint64_t uid;

	if (parse__u64(value, &uid))
		uid = find_local_user(value);
	if (uid >= UINT32_MAX)
		return "a UID, or a name in /etc/passwd";
	*(uint32_t *)row->dest = (uint32_t)uid + 1;
	return NULL;
}

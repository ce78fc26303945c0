#include "libtrace/sym/debuginfod.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/auxv.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"

/* The library would wait 90 s for each file. */
#define DEFAULT_TIMEOUT_SECONDS "10"

struct debuginfod {
	void *session;
	int (*find)(void *session, const unsigned char *build_id, int size, char **ret_path);
	void (*end)(void *session);
	char *problem;
};

static const char *load_library(struct debuginfod *client)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	if (!urls || !urls[strspn(urls, " ")])
		return "--debuginfod has no server: set DEBUGINFOD_URLS (sudo drops it)";
	/* With no dynamic linker, dlopen() would bring in a second, mismatched C library. */
	if (!getauxval(AT_BASE))
		return "--debuginfod needs a dynamically linked build; without it, this one still reads what "
		       "debuginfod-find has cached";

	/* Looked up by name, since the linker warns of a mere mention of it in a static build. */
	__typeof__(dlopen) *open_library = dlsym(RTLD_DEFAULT, "dlopen");
	void *library = open_library ? open_library("libdebuginfod.so.1", RTLD_NOW) : NULL;
	void *(*begin)(void) = library ? dlsym(library, "debuginfod_begin") : NULL;
	if (begin) {
		client->find = dlsym(library, "debuginfod_find_debuginfo");
		client->end = dlsym(library, "debuginfod_end");
	}
	if (begin && client->find && client->end)
		client->session = begin();
	return client->session ? NULL
			       : "--debuginfod cannot load libdebuginfod.so.1: install elfutils' "
				 "client library (libdebuginfod1 on Debian)";
}

struct debuginfod *debuginfod__new(void)
{
	struct debuginfod *client = MEM_NEW(struct debuginfod);
	const char *problem = load_library(client);

	client->problem = problem ? mem__strdup(problem) : NULL;
	return client;
}

void debuginfod__free(struct debuginfod *client)
{
	if (!client)
		return;
	if (client->session)
		client->end(client->session);
	free(client->problem);
	free(client);
}

char *debuginfod__fetch(struct debuginfod *client, const char *build_id)
{
	char *path = NULL;

	if (client->problem)
		return NULL;
	setenv("DEBUGINFOD_TIMEOUT", DEFAULT_TIMEOUT_SECONDS, 0);

	/* A size of 0 says that the id is in hex. */
	OWNED_FD int fd = client->find(client->session, (const unsigned char *)build_id, 0, &path);
	if (fd < 0 && fd != -ENOENT && fd != -EFBIG)
		client->problem = mem__printf("gave up on debuginfod: %s; check DEBUGINFOD_URLS",
					      strerror(-fd));
	return fd < 0 ? NULL : path;
}

char *debuginfod__cached_path(const char *build_id)
{
	const char *directory;

	if ((directory = getenv("DEBUGINFOD_CACHE_PATH")))
		return mem__printf("%s/%s/debuginfo", directory, build_id);
	if ((directory = getenv("XDG_CACHE_HOME")))
		return mem__printf("%s/debuginfod_client/%s/debuginfo", directory, build_id);
	if ((directory = getenv("HOME")))
		return mem__printf("%s/.cache/debuginfod_client/%s/debuginfo", directory, build_id);
	return NULL;
}

const char *debuginfod__problem(const struct debuginfod *client)
{
	return client->problem;
}

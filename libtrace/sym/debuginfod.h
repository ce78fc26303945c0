/* Fetches debug files from the servers in DEBUGINFOD_URLS, through libdebuginfod if it is there. */
#pragma once

struct debuginfod;

/* Never NULL. */
struct debuginfod *debuginfod__new(void);
void debuginfod__free(struct debuginfod *client);

/* The path of the fetched file in the local cache, for the caller to free; or NULL. */
char *debuginfod__fetch(struct debuginfod *client, const char *build_id);
/* Where the cache would hold that file, for the caller to free; or NULL. Asks no server. */
char *debuginfod__cached_path(const char *build_id);

/* NULL, or one line on why nothing, or nothing more, can be fetched. */
const char *debuginfod__problem(const struct debuginfod *client);

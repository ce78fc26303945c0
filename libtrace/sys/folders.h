/* The folders of a tree that others may change meanwhile, as a cgroup tree is. */
#pragma once

#include <fts.h>

#define OWNED_FOLDERS __attribute__((cleanup(folders__close)))

/* Stays on the top's file system and follows no link. NULL, which has no folders, on failure. */
FTS *folders__open(const char *top);
/* The top, then those below it, parents first; NULL after the last. */
const FTSENT *folders__next(FTS *folders);
void folders__close(FTS **folders);

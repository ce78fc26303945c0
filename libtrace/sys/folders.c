#include "libtrace/sys/folders.h"

#include <stddef.h>

/* The link count of a folder on a file system that does not count its children. */
#define UNCOUNTED 1

FTS *folders__open(const char *top)
{
	return fts_open((char *[]){ (char *)top, NULL },
			FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV, NULL);
}

const FTSENT *folders__next(FTS *folders)
{
	for (FTSENT *entry; folders && (entry = fts_read(folders));) {
		if (entry->fts_info != FTS_D)
			continue;
		/* fts stops at so many children, so each new one would hide an old one. */
		entry->fts_nlink = UNCOUNTED;
		return entry;
	}
	return NULL;
}

void folders__close(FTS **folders)
{
	if (*folders)
		fts_close(*folders);
}

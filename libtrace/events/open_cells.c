#include "libtrace/events/open_cells.h"

#include <fcntl.h>
#include <string.h>

#include "libtrace/base/text.h"
#include "libtrace/io/escape.h"

#define UNKNOWN_START "..."
#define PATH_SIZE (OPEN_TEXT_BYTES + sizeof(UNKNOWN_START))
/* O_TMPFILE and O_SYNC each include another flag. */
#define TMPFILE_BIT (O_TMPFILE & ~O_DIRECTORY)
#define SYNC_BIT (O_SYNC & ~O_DSYNC)

/* Symbolic links and ".." in the name stay, since the kernel may not have got that far. */
static const char *whole_path(const struct open_event *event, char room[static PATH_SIZE])
{
	const char *name = event->text;
	char *start = room + PATH_SIZE - 1;

	if (event->start == OPEN_AS_NAMED)
		return event->name_size ? name : NULL;
	while (*name == '/' || text__starts_with(name, "./") || strcmp(name, ".") == 0)
		name++;
	*start = '\0';
	if (*name || event->text_size == event->name_size) {
		start = memcpy(start - strlen(name), name, strlen(name));
		*--start = '/';
	}
	for (const char *part = event->text + event->name_size;
	     part < event->text + event->text_size; part += strlen(part) + 1) {
		start = memcpy(start - strlen(part), part, strlen(part));
		*--start = '/';
	}
	if (event->start == OPEN_IN_UNKNOWN)
		start = memcpy(start - strlen(UNKNOWN_START), UNKNOWN_START, strlen(UNKNOWN_START));
	return start;
}

static void print_path(const struct cell *cell, FILE *out)
{
	char room[PATH_SIZE];

	escape__print(whole_path(cell->row, room) ?: "?", "", out);
}

static void write_path(const struct cell *cell, struct json *json)
{
	const struct open_event *event = cell->row;
	char room[PATH_SIZE];
	const char *path = whole_path(event, room);

	if (path)
		json__string(json, cell->column->key, path);
	else
		json__null(json, cell->column->key);
	if (event->start != OPEN_AS_NAMED)
		json__string(json, "name", event->text);
}

static void print_flags(const struct cell *cell, FILE *out)
{
	fprintf(out, "%08o", ((const struct open_event *)cell->row)->flags);
}

static bool has_mode(const struct open_event *event)
{
	return event->flags & (O_CREAT | TMPFILE_BIT);
}

static void print_mode(const struct cell *cell, FILE *out)
{
	const struct open_event *event = cell->row;

	if (has_mode(event))
		fprintf(out, "%04o", event->mode & 07777);
	else
		cell__print(cell, "n/a", out);
}

static void write_mode(const struct cell *cell, struct json *json)
{
	const struct open_event *event = cell->row;

	if (has_mode(event))
		json__u64(json, cell->column->key, event->mode & 07777);
}

const struct cell_type cell__open_path = { .print = print_path, .write = write_path };
const struct cell_type cell__open_flags = { .print = print_flags };
const struct cell_type cell__open_mode = { .print = print_mode, .write = write_mode };

const char *open_flags__add(const struct cli_option *row, const char *value)
{
	static const struct {
		const char *name;
		uint32_t bits;
	} flags[] = {
		{ "O_RDONLY", O_RDONLY },	{ "O_WRONLY", O_WRONLY },
		{ "O_RDWR", O_RDWR },		{ "O_APPEND", O_APPEND },
		{ "O_ASYNC", O_ASYNC },		{ "O_CLOEXEC", O_CLOEXEC },
		{ "O_CREAT", O_CREAT },		{ "O_DIRECT", O_DIRECT },
		{ "O_DIRECTORY", O_DIRECTORY }, { "O_DSYNC", O_DSYNC },
		{ "O_EXCL", O_EXCL },		{ "O_NOATIME", O_NOATIME },
		{ "O_NOCTTY", O_NOCTTY },	{ "O_NOFOLLOW", O_NOFOLLOW },
		{ "O_NONBLOCK", O_NONBLOCK },	{ "O_PATH", O_PATH },
		{ "O_SYNC", SYNC_BIT },		{ "O_TMPFILE", TMPFILE_BIT },
		{ "O_TRUNC", O_TRUNC },
	};
	struct opensnoop_config *config = row->dest;

	for (size_t i = 0; i < ARRAY_SIZE(flags); i++) {
		if (strcmp(value, flags[i].name) != 0)
			continue;
		if (flags[i].bits <= O_ACCMODE)
			config->access_modes |= 1U << flags[i].bits;
		else
			config->flags |= flags[i].bits;
		return NULL;
	}
	return "a flag of open(2), such as O_WRONLY or O_CREAT";
}

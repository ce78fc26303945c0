/* "@name[KEY, KEY]: COUNT", where a key that is a stack has a line for each frame, leaf first. */
#include <ctype.h>
#include <string.h>
#include <zlib.h>

#include "libtrace/base/text.h"
#include "libtrace/profile/read/formats.h"

#define UNFINISHED "an entry of a bpftrace map with no plain count"

struct map_text {
	struct stack_reader *reader;
	bool in_entry, is_wanted;
	size_t plain_keys; /* these come first among the gathered frames, then whole stacks */
	size_t stack_start;
	struct {
		uint32_t crc, adler;
	} key; /* of the entry's text */
	struct table seen_keys;
};

size_t bpftrace__map_length(const char *line)
{
	size_t length = 1;

	if (line[0] != '@')
		return 0;
	while (isalnum((unsigned char)line[length]) || line[length] == '_')
		length++;
	return line[length] == '[' ? length : 0;
}

static bool is_kernel_root(const char *name)
{
	static const char *const starts[] = { "entry_SYS",	"entry_INT",
					      "asm_",		"ret_from_fork",
					      "el0t_",		"el0_sync",
					      "common_startup", "secondary_startup",
					      "0xffff" };

	for (size_t i = 0; i < ARRAY_SIZE(starts); i++)
		if (text__starts_with(name, starts[i]))
			return true;
	return false;
}

/* Moves the frames from `first` on back to `place`, keeping their order. */
static void move_back(struct stack_reader *reader, size_t place, size_t first)
{
	stack_reader__reverse(reader, place, first);
	stack_reader__reverse(reader, first, reader->frames.count);
	stack_reader__reverse(reader, place, reader->frames.count);
}

/* A later stack is the caller of an earlier one, as in [kstack, ustack], unless it is a kernel's.
 */
static void end_stack(struct map_text *map)
{
	struct stack_reader *reader = map->reader;
	size_t first = map->stack_start, end = reader->frames.count;

	if (first == end)
		return;
	stack_reader__reverse(reader, first, end);
	if (!is_kernel_root(stack_reader__name(reader, first)))
		move_back(reader, map->plain_keys, first);
	else
		for (size_t i = first; i < end; i++)
			reader->frames.items[i].kind = FLAME_KERNEL;
	map->stack_start = end;
}

static void add_to_key(struct map_text *map, const char *text)
{
	map->key.crc = crc32_z(map->key.crc, (const Bytef *)text, strlen(text) + 1);
	map->key.adler = adler32_z(map->key.adler, (const Bytef *)text, strlen(text) + 1);
}

static void add_plain_keys(struct map_text *map, char *keys)
{
	struct stack_reader *reader = map->reader;

	add_to_key(map, keys);
	for (char *key; (key = strsep(&keys, ","));) {
		key = stack_line__trim(key);
		if (!*key)
			continue;
		stack_reader__push(reader, key, FLAME_TASK);
		if (reader->too_deep)
			return;
		move_back(reader, map->plain_keys++, reader->frames.count - 1);
		map->stack_start++;
	}
}

/* The part of an entry that is before, between or after its stacks. */
static int use_keys(struct map_text *map, char *text)
{
	struct stack_reader *reader = map->reader;
	char *close = strrchr(text, ']');
	bool is_last = close && close[1] == ':', added;
	double count;

	if (is_last) {
		*close = '\0';
		map->in_entry = false;
	}
	if (!map->is_wanted)
		return stack_reader__skip(reader, "a bpftrace map other than the first of stacks");
	end_stack(map);
	add_plain_keys(map, text);
	if (!is_last)
		return 0;
	if (!stack_line__parse_count(stack_line__trim(close + 2), &count)) {
		stack_reader__abandon(reader, UNFINISHED);
		return stack_reader__skip(reader, UNFINISHED);
	}
	table__insert(&map->seen_keys, &map->key, &added);
	if (!added)
		reader->doubt = "a key comes twice and is added up, which is wrong if the map was "
				"printed again without clear()";
	return stack_reader__count(reader, count, 0);
}

static int use_line(void *context, char *line)
{
	struct map_text *map = context;
	struct stack_reader *reader = map->reader;
	bool is_indented = strspn(line, BLANKS);
	enum flame_kind kind = KIND_FROM_NAME;
	char *name = NULL;
	size_t length;

	line = stack_line__trim(line);
	length = bpftrace__map_length(line);
	if (length) {
		stack_reader__abandon(reader, UNFINISHED);
		line[length] = '\0';
		*map = (struct map_text){ .reader = reader,
					  .in_entry = true,
					  .seen_keys = map->seen_keys };
		map->is_wanted = (reader->measure || !strstr(line + length + 1, "]:")) &&
				 stack_reader__takes(reader, line);
		return use_keys(map, line + length + 1);
	}
	if (!*line || (!map->in_entry && stack_line__is_banner(line)))
		return 0;
	if (map->in_entry && (line[0] == ',' || text__starts_with(line, "]:")))
		return use_keys(map, line);
	if (!map->in_entry || !map->is_wanted || !is_indented)
		return stack_reader__skip(reader, "not part of a bpftrace map of stacks");

	add_to_key(map, line);
	if (strchr(line, ' '))
		name = stack_line__perf_frame(line, &kind);
	if (!name)
		stack_line__drop_offset(line);
	stack_reader__push(reader, name ?: line, kind);
	return 0;
}

int bpftrace__read(struct stack_reader *reader, FILE *in)
{
	struct map_text map = { .reader = reader, .seen_keys = TABLE_OF(uint64_t, char) };
	int err = line__read_all(in, READER_MAX_LINE_BYTES, &reader->lines, use_line, &map);

	stack_reader__abandon(reader, UNFINISHED);
	table__done(&map.seen_keys);
	/* Only the script knows whether it summed sleeps, and in which unit. */
	reader->asleep = 0;
	return err;
}

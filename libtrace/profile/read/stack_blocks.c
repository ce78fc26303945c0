/* Indented frames from the leaf, perhaps a thread, and then a count on a line of its own. */
#include <string.h>

#include "libtrace/base/text.h"
#include "libtrace/profile/read/formats.h"
#include "libtrace/profile/stack_fields.h"

#define STACKCOUNT_FRAME_INDENT 2
#define STACKCOUNT_COUNT_INDENT 4
#define MIN_ADDRESS_DIGITS 6
#define UNFINISHED "frames with no count below them"

struct block {
	struct stack_reader *reader;
	size_t first_indent;
	bool has_task, is_chain, is_dtrace;
};

/* The text after a word and its blanks, or NULL. */
static char *after(char *line, const char *word)
{
	size_t length = strlen(word);

	if (!text__starts_with(line, word) || !strspn(line + length, BLANKS))
		return NULL;
	return stack_line__trim(line + length);
}

/* Removes " (12)", " [12]" or " 12". */
static bool drop_id(char *name, const char *open, const char *close)
{
	char *blank = strrchr(name, ' '), *digits;

	if (!blank || !text__starts_with(blank + 1, open))
		return false;
	digits = blank + 1 + strlen(open);
	if (!strspn(digits, DIGITS) || strcmp(digits + strspn(digits, DIGITS), close) != 0)
		return false;
	*blank = '\0';
	return true;
}

/* The name in a line that stands for a thread or a service, or NULL. */
static char *task_name(struct block *block, char *line, size_t indent)
{
	char *name;

	if ((name = after(line, "-"))) {
		drop_id(name, "(", ")");
	} else if ((name = after(line, "waker:"))) {
		/* offwaketime starts with the waker and gives ids; wakeuptime does neither. */
		block->is_chain |= !block->has_task;
		block->reader->off_cpu = true;
		if (block->is_chain)
			drop_id(name, "", "");
	} else if ((name = after(line, "target:"))) {
		if (block->is_chain)
			drop_id(name, "", "");
	} else if (indent == STACKCOUNT_COUNT_INDENT && drop_id(line, "[", "]")) {
		name = line;
		if (text__starts_with(name, "b'") && text__ends_with(name + 2, "'")) {
			name += 2;
			name[strlen(name) - 1] = '\0';
		}
	} else {
		name = after(line, "service:");
	}
	return name;
}

/* A bare "name+0x1f" stays whole, since that is also what code with no symbol is called. */
static void push_frame(struct block *block, char *name)
{
	enum flame_kind kind = KIND_FROM_NAME;
	bool has_offset = strchr(name, '`');
	char *module, *address;
	size_t digits;

	block->is_dtrace |= has_offset && !strchr(name, ' ') && !block->has_task;
	if (name[0] == '#' && strspn(name + 1, DIGITS))
		name = stack_line__trim(name + 1 + strspn(name + 1, DIGITS));
	address = name + (text__starts_with(name, "0x") ? 2 : 0);
	digits = strspn(address, HEX_DIGITS);
	if (digits >= MIN_ADDRESS_DIGITS && address[digits] == ' ') {
		kind = text__starts_with(address, "ffff") ? FLAME_KERNEL : kind;
		name = stack_line__trim(address + digits);
		has_offset = true;
	}
	module = strrchr(name, '[');
	if (module && module > name && module[-1] == ' ' && text__ends_with(module, "]") &&
	    !text__starts_with(module, "[clone ")) {
		kind = strcmp(module, "[kernel]") == 0 ? FLAME_KERNEL : kind;
		module[-1] = '\0';
		has_offset = true;
	}
	if (has_offset)
		stack_line__drop_offset(name);
	stack_reader__push(block->reader, name, kind);
}

static int end_block(struct block *block, double count, size_t indent)
{
	struct stack_reader *reader = block->reader;
	bool is_stackcount = indent == STACKCOUNT_COUNT_INDENT &&
			     (block->first_indent == STACKCOUNT_FRAME_INDENT || block->has_task ||
			      reader->frames.count <= 1);
	/* DTrace prints a key such as execname above the stack, and further left. */
	bool has_key = block->is_dtrace && block->first_indent == 2 && !is_stackcount;

	if (!block->has_task && !block->is_dtrace && !is_stackcount) {
		stack_reader__abandon(reader, "a number below lines that are not surely frames");
		return stack_reader__skip(reader, "a number below no frames");
	}
	if (is_stackcount)
		reader->unit = "events";
	reader->awake += block->is_dtrace && !block->has_task;
	stack_reader__reverse(reader, has_key, reader->frames.count);
	return stack_reader__count(reader, count, 0);
}

static int use_line(void *context, char *line)
{
	struct block *block = context;
	struct stack_reader *reader = block->reader;
	size_t indent = strspn(line, BLANKS);
	double count;
	char *name;

	line = stack_line__trim(line);
	if (!reader->frames.count)
		*block = (struct block){ .reader = reader, .first_indent = indent };
	if (!*line) {
		/* DTrace leaves an empty line between a kernel stack and a user one. */
		if (!block->is_dtrace)
			stack_reader__abandon(reader, UNFINISHED);
	} else if (!indent) {
		if (!stack_line__is_banner(line))
			return stack_reader__skip(reader, "neither a frame nor a count");
		reader->off_cpu |= strstr(line, "time (us)") != NULL;
	} else if (!line[strspn(line, DIGITS)] && stack_line__parse_count(line, &count)) {
		return end_block(block, count, indent);
	} else if (after(line, STACK_HANDOVER_NAME)) {
		stack_reader__push(reader, STACK_HANDOVER_NAME, KIND_FROM_NAME);
	} else if (strcmp(line, "--") == 0) {
		stack_reader__push(reader, STACK_DELIMITER_NAME, KIND_FROM_NAME);
	} else if ((name = task_name(block, line, indent))) {
		block->has_task = true;
		stack_reader__push(reader, name, FLAME_TASK);
	} else {
		push_frame(block, line);
	}
	return 0;
}

int stack_blocks__read(struct stack_reader *reader, FILE *in)
{
	struct block block = { .reader = reader };
	int err = line__read_all(in, READER_MAX_LINE_BYTES, &reader->lines, use_line, &block);

	stack_reader__abandon(reader, UNFINISHED);
	return err;
}

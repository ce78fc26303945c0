/* pprof's profile.proto. Its parts refer to one another in any order, so it is read whole. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/text.h"
#include "libtrace/profile/pprof_fields.h"
#include "libtrace/profile/read/formats.h"
#include "libtrace/profile/read/wire.h"

#define MAX_BYTES (1 << 30)
/* Two bytes of a file can make a part, and indexing it takes many more. */
#define MAX_PARTS 10000000
/* One byte of a sample can stand for a part of any size, which is read again each time. */
#define MAX_EXPANDED_BYTES (4ULL << 30)
#define BLOCK_BYTES 65536

struct decoder {
	struct stack_reader *reader;
	VEC(const char *) strings;
	VEC(struct wire) types, samples;
	struct table locations, functions; /* id to struct wire */
	struct pool pool;
	size_t chosen_type;
	uint64_t expanded_bytes;
	double scale;
	bool damaged;
};

bool pprof__starts(const uint8_t *bytes, size_t size)
{
	struct wire rest = { .bytes = bytes, .size = size };
	struct wire_field field;
	size_t fields = 0;

	for (; fields < 4 && wire__next(&rest, &field); fields++)
		if (field.number > PROFILE_DEFAULT_SAMPLE_TYPE + 1)
			return false;
	/* Text can pass for a few fields, but has no backspace, which is the tag of every id. */
	return fields == 4 && memchr(bytes, '\b', size - rest.size);
}

static bool can_go_on(const struct decoder *decoder)
{
	return !decoder->damaged && decoder->expanded_bytes <= MAX_EXPANDED_BYTES;
}

static const char *string(struct decoder *decoder, uint64_t index)
{
	const char *text = "";

	decoder->damaged |= index >= decoder->strings.count;
	if (can_go_on(decoder))
		text = decoder->strings.items[index];
	decoder->expanded_bytes += strlen(text);
	return text;
}

static struct wire find(struct decoder *decoder, const struct table *table, uint64_t id)
{
	const struct wire *found = table__find(table, &id);

	decoder->damaged |= !found;
	if (!can_go_on(decoder))
		return (struct wire){};
	decoder->expanded_bytes += found->size;
	return *found;
}

static void index_parts(struct decoder *decoder, struct wire profile)
{
	for (struct wire_field field; wire__next(&profile, &field);) {
		struct table *table = field.number == PROFILE_LOCATION	 ? &decoder->locations
				      : field.number == PROFILE_FUNCTION ? &decoder->functions
									 : NULL;

		if (table) {
			uint64_t id = wire__number(field.body, LOCATION_ID);

			*(struct wire *)table__insert(table, &id, NULL) = field.body;
		} else if (field.number == PROFILE_SAMPLE_TYPE) {
			VEC_PUSH(&decoder->types, field.body);
		} else if (field.number == PROFILE_SAMPLE) {
			VEC_PUSH(&decoder->samples, field.body);
		} else if (field.number == PROFILE_STRING) {
			OWNED_MEM char *text = mem__alloc(field.body.size + 1, 1);

			memcpy(text, field.body.bytes, field.body.size);
			VEC_PUSH(&decoder->strings, pool__string(&decoder->pool, text));
		}
	}
	decoder->damaged |= profile.failed || !decoder->types.count;
}

/* As pprof does: the type that the file prefers, or else its last. */
static void choose_type(struct decoder *decoder, uint64_t preferred)
{
	static const struct {
		const char *name;
		double us;
	} times[] = { { "nanoseconds", 1e-3 },
		      { "microseconds", 1 },
		      { "milliseconds", 1e3 },
		      { "seconds", 1e6 } };
	struct stack_reader *reader = decoder->reader;
	const char *type = "", *unit = "";

	for (size_t i = 0; i < decoder->types.count; i++) {
		decoder->chosen_type = i;
		type = string(decoder, wire__number(decoder->types.items[i], VALUE_TYPE_TYPE));
		unit = string(decoder, wire__number(decoder->types.items[i], VALUE_TYPE_UNIT));
		if (preferred && strcmp(type, string(decoder, preferred)) == 0)
			break;
	}
	reader->off_cpu = strcmp(type, "off_cpu") == 0;
	stack_reader__note_event(reader, type);
	reader->unit =
		flame_graph__printf(reader->graph, "%s", strcmp(unit, "count") ? unit : type);
	reader->measure = flame_graph__printf(reader->graph, "%s", type);
	if (!reader->graph->caption.facts.count)
		flame_graph__add_fact(reader->graph, "sample type", reader->measure);
	for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
		if (strcmp(unit, times[i].name) == 0) {
			reader->unit = "us";
			decoder->scale = times[i].us;
		}
	}
}

static void read_comments(struct decoder *decoder, struct wire profile)
{
	uint64_t index;

	for (struct wire_field field; wire__next(&profile, &field);) {
		while (field.number == PROFILE_COMMENT && wire__varint(&field.body, &index)) {
			const char *comment = string(decoder, index);

			if (text__starts_with(comment, "filter dropped: "))
				stack_reader__note_filter(decoder->reader,
							  comment + strlen("filter "));
		}
	}
}

static bool has_too_many_parts(struct wire profile)
{
	size_t parts = 0;

	for (struct wire_field field; parts <= MAX_PARTS && wire__next(&profile, &field);)
		parts++;
	return parts > MAX_PARTS;
}

static void push_location(struct decoder *decoder, uint64_t id)
{
	struct wire location = find(decoder, &decoder->locations, id), rest = location;
	struct stack_reader *reader = decoder->reader;
	uint64_t address = wire__number(location, LOCATION_ADDRESS);
	enum flame_kind kind = address >> 56 == 0xff ? FLAME_KERNEL : KIND_FROM_NAME;
	size_t before = reader->frames.count;
	char text[24];

	for (struct wire_field line; !reader->too_deep && wire__next(&rest, &line);) {
		struct wire function;

		if (line.number != LOCATION_LINE)
			continue;
		function =
			find(decoder, &decoder->functions, wire__number(line.body, LINE_FUNCTION));
		stack_reader__push(reader, string(decoder, wire__number(function, FUNCTION_NAME)),
				   kind);
	}
	decoder->damaged |= rest.failed;
	if (reader->frames.count > before)
		return;
	snprintf(text, sizeof(text), "0x%" PRIx64, address);
	stack_reader__push(reader, text, kind);
}

static int use_sample(struct decoder *decoder, struct wire sample)
{
	struct stack_reader *reader = decoder->reader;
	const char *thread = NULL, *service = NULL;
	uint64_t number, value = 0;
	size_t values = 0;

	for (struct wire_field field; wire__next(&sample, &field);) {
		if (field.number == SAMPLE_LOCATIONS) {
			while (!reader->too_deep && wire__varint(&field.body, &number))
				push_location(decoder, number);
		} else if (field.number == SAMPLE_VALUES) {
			while (wire__varint(&field.body, &number))
				value = values++ == decoder->chosen_type ? number : value;
		} else if (field.number == SAMPLE_LABEL) {
			const char *key = string(decoder, wire__number(field.body, LABEL_KEY));
			const char *text = string(decoder, wire__number(field.body, LABEL_STRING));

			thread = strcmp(key, "thread") == 0 ? text : thread;
			service = strcmp(key, "service") == 0 ? text : service;
		}
		decoder->damaged |= field.body.failed;
	}
	if (decoder->expanded_bytes > MAX_EXPANDED_BYTES)
		return -EFBIG;
	if (decoder->damaged || sample.failed || values != decoder->types.count)
		return -EBADMSG;
	if (value > INT64_MAX)
		return -EDOM;
	/* Where there are no frames, and for "[lost]", ours has the thread as a frame already. */
	if (thread && *thread && thread[0] != '[' &&
	    !(reader->frames.count == 1 && strcmp(stack_reader__name(reader, 0), thread) == 0))
		stack_reader__push(reader, thread, FLAME_TASK);
	if (service && *service)
		stack_reader__push(reader, service, FLAME_TASK);
	stack_reader__reverse(reader, 0, reader->frames.count);
	return stack_reader__count(reader, (double)value * decoder->scale, 0);
}

static int decode(struct stack_reader *reader, struct wire profile)
{
	struct decoder decoder = { .reader = reader,
				   .locations = TABLE_OF(uint64_t, struct wire),
				   .functions = TABLE_OF(uint64_t, struct wire),
				   .scale = 1 };
	int err;

	if (has_too_many_parts(profile))
		return -EFBIG;
	index_parts(&decoder, profile);
	read_comments(&decoder, profile);
	choose_type(&decoder, wire__number(profile, PROFILE_DEFAULT_SAMPLE_TYPE));
	err = decoder.damaged ? -EBADMSG : 0;
	for (size_t i = 0; !err && i < decoder.samples.count; i++)
		err = use_sample(&decoder, decoder.samples.items[i]);

	VEC_DONE(&decoder.strings);
	VEC_DONE(&decoder.types);
	VEC_DONE(&decoder.samples);
	table__done(&decoder.locations);
	table__done(&decoder.functions);
	pool__done(&decoder.pool);
	return err;
}

int pprof__read(struct stack_reader *reader, FILE *in)
{
	OWNED_VEC VEC(uint8_t) file = {};

	while (!feof(in)) {
		if (file.count > MAX_BYTES)
			return -EFBIG;
		VEC_RESERVE(&file, BLOCK_BYTES);
		file.count += fread(file.items + file.count, 1, BLOCK_BYTES, in);
		if (ferror(in))
			return errno ? -errno : -EIO;
	}
	return decode(reader, (struct wire){ .bytes = file.items, .size = file.count });
}

#include "libtrace/profile/stack_pprof.h"

#include <string.h>
#include <zlib.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/pool.h"
#include "libtrace/base/text.h"
#include "libtrace/io/protobuf.h"
#include "libtrace/profile/pprof_fields.h"
#include "libtrace/profile/stack_fields.h"

#define BLOCK_BYTES 32768

/* Two indexes into the string table. */
struct string_pair {
	uint64_t first, second;
};

/* Each table maps to an index or id; what it stands for is written when it is first used. */
struct encoder {
	const struct stack_profile *profile;
	struct protobuf message; /* the part that has not been compressed yet */
	z_stream gzip;
	FILE *out;
	struct pool pool;
	struct table strings, mappings, functions, locations;
	VEC(const struct frame *) inlined; /* leaf first, waiting for the frame that holds them */
};

static uint64_t string_index(struct encoder *encoder, const char *text)
{
	OWNED_MEM char *printable = mem__strdup(text ?: "");
	const char *kept;
	uint64_t *index;
	bool added;

	text__make_printable(printable);
	kept = pool__string(&encoder->pool, printable);
	index = table__insert(&encoder->strings, &kept, &added);
	if (added) {
		*index = encoder->strings.count - 1;
		protobuf__bytes(&encoder->message, PROFILE_STRING, kept, strlen(kept));
	}
	return *index;
}

static struct string_pair string_pair(struct encoder *encoder, const char *first,
				      const char *second)
{
	struct string_pair pair;

	pair.first = string_index(encoder, first);
	pair.second = string_index(encoder, second);
	return pair;
}

/* Returns true for a new key. Ids count from 1. */
static bool assign_id(struct table *table, const void *key, uint64_t *ret_id)
{
	bool added;
	uint64_t *id = table__insert(table, key, &added);

	if (added)
		*id = table->count;
	*ret_id = *id;
	return added;
}

/* Every file is mapped whole at 0, so an address is a file offset, the same in every process. */
static uint64_t mapping_id(struct encoder *encoder, const struct frame_module *module)
{
	struct string_pair key =
		string_pair(encoder, module->path ?: module->name, module->build_id);
	struct protobuf mapping = {};
	uint64_t id;

	if (!assign_id(&encoder->mappings, &key, &id))
		return id;
	protobuf__number(&mapping, MAPPING_ID, id);
	protobuf__number(&mapping, MAPPING_LIMIT, UINT64_MAX);
	protobuf__number(&mapping, MAPPING_FILE, key.first);
	protobuf__number(&mapping, MAPPING_BUILD_ID, key.second);
	protobuf__number(&mapping, MAPPING_HAS_FUNCTIONS, 1);
	protobuf__nest(&encoder->message, PROFILE_MAPPING, &mapping);
	return id;
}

/* With no system_name, pprof shows a C++ name as it is instead of shortening it. */
static uint64_t function_id(struct encoder *encoder, const struct frame *frame)
{
	OWNED_MEM char *name = stack_field__function(
		&(struct stack_field){ .role = STACK_FIELD_FRAME, .frame = frame });
	struct string_pair key = string_pair(encoder, name, frame->file);
	struct protobuf function = {};
	uint64_t id;

	if (!assign_id(&encoder->functions, &key, &id))
		return id;
	protobuf__number(&function, FUNCTION_ID, id);
	protobuf__number(&function, FUNCTION_NAME, key.first);
	protobuf__number(&function, FUNCTION_FILE, key.second);
	protobuf__nest(&encoder->message, PROFILE_FUNCTION, &function);
	return id;
}

/* The last frame is the real one; the others were inlined into it. */
static uint64_t location_id(struct encoder *encoder, const struct frame *const *frames,
			    size_t count)
{
	const void *key = pool__intern(&encoder->pool, frames, count * sizeof(void *));
	const struct frame *outer = frames[count - 1];
	struct protobuf location = {};
	uint64_t id;

	if (!assign_id(&encoder->locations, &key, &id))
		return id;
	protobuf__number(&location, LOCATION_ID, id);
	if (outer->module) {
		protobuf__number(&location, LOCATION_MAPPING, mapping_id(encoder, outer->module));
		protobuf__number(&location, LOCATION_ADDRESS,
				 outer->kind == FRAME_KERNEL ? outer->address : outer->file_offset);
	}
	for (size_t i = 0; i < count; i++) {
		struct protobuf line = {};

		protobuf__number(&line, LINE_FUNCTION, function_id(encoder, frames[i]));
		protobuf__number(&line, LINE_NUMBER, frames[i]->line);
		protobuf__nest(&location, LOCATION_LINE, &line);
	}
	protobuf__nest(&encoder->message, PROFILE_LOCATION, &location);
	return id;
}

/* Stands in for a field that is not code. Equal names give the same frame. */
static const struct frame *marker_frame(struct encoder *encoder, const char *name)
{
	struct frame frame;

	memset(&frame, 0, sizeof(frame));
	frame.name = pool__string(&encoder->pool, name);
	frame.kind = FRAME_MARKER;
	return pool__intern(&encoder->pool, &frame, sizeof(frame));
}

static void add_locations(struct encoder *encoder, struct protobuf *message,
			  const struct stack_fields *fields)
{
	const struct stack_field *items = fields->list.items;
	/* The thread is a label, unless the sample would otherwise have no frame to show it. */
	size_t first = fields->list.count > 1 && !task_stacks__is_marker(items[0].task);
	struct protobuf ids = {};

	for (size_t i = fields->list.count; i-- > first;) {
		const struct frame *frame =
			items[i].frame ?: marker_frame(encoder, stack_field__name(&items[i]));
		/* A chain's waker half is upside down, so its inlined frames stand alone. */
		bool upright = !items[i].of_waker || encoder->profile->layout != STACK_LAYOUT_CHAIN;

		VEC_PUSH(&encoder->inlined, frame);
		if (frame->inlined && upright && i > first && items[i - 1].frame)
			continue;
		protobuf__varint(
			&ids, location_id(encoder, encoder->inlined.items, encoder->inlined.count));
		encoder->inlined.count = 0;
	}
	protobuf__nest(message, SAMPLE_LOCATIONS, &ids);
}

static void add_label(struct encoder *encoder, struct protobuf *message, const char *key,
		      unsigned int field, uint64_t value)
{
	struct protobuf label = {};

	if (!value)
		return;
	protobuf__number(&label, LABEL_KEY, string_index(encoder, key));
	protobuf__number(&label, field, value);
	protobuf__nest(message, SAMPLE_LABEL, &label);
}

static void add_labels(struct encoder *encoder, struct protobuf *message,
		       const struct sample *sample)
{
	const struct task_stacks *task = sample->tasks, *waker = task + 1;

	add_label(encoder, message, "thread", LABEL_STRING, string_index(encoder, task->comm));
	add_label(encoder, message, "pid", LABEL_NUMBER, task->tgid);
	add_label(encoder, message, "tid", LABEL_NUMBER, task->tid);
	/* As strings, since a reader drops a number that is 0. */
	for (size_t i = 0; sample->labels && i < sample->labels->count; i++)
		add_label(encoder, message, sample->labels->items[i].name, LABEL_STRING,
			  string_index(encoder, sample->labels->items[i].value));
	if (MIN(sample->hops, stack_layout__hops(encoder->profile->layout)) < 2)
		return;
	add_label(encoder, message, "waker", LABEL_STRING, string_index(encoder, waker->comm));
	add_label(encoder, message, "waker_pid", LABEL_NUMBER, waker->tgid);
	add_label(encoder, message, "waker_tid", LABEL_NUMBER, waker->tid);
}

static void add_values(const struct stack_profile *profile, struct protobuf *message,
		       const struct sample *sample)
{
	struct protobuf values = {};

	if (profile->tag_use == STACK_TAG_EVENT) {
		protobuf__varint(&values, sample->tag ? 0 : sample->weight);
		protobuf__varint(&values, sample->tag ? sample->weight : 0);
	} else {
		protobuf__varint(&values, sample->weight);
		if (stack_profile__has_cpu_time(profile))
			protobuf__varint(&values, sample->weight * profile->period_ns);
	}
	protobuf__nest(message, SAMPLE_VALUES, &values);
}

/* Returns zlib's status. */
static int write_out(struct encoder *encoder, int flush)
{
	z_stream *gzip = &encoder->gzip;
	uint8_t block[BLOCK_BYTES];
	int status;

	gzip->next_in = encoder->message.bytes.items;
	gzip->avail_in = (uInt)encoder->message.bytes.count;
	do {
		gzip->next_out = block;
		gzip->avail_out = sizeof(block);
		status = deflate(gzip, flush);
		fwrite(block, 1, sizeof(block) - gzip->avail_out, encoder->out);
	} while (status == Z_OK && !gzip->avail_out);
	encoder->message.bytes.count = 0;
	return status;
}

static void add_samples(struct encoder *encoder)
{
	const struct stack_profile *profile = encoder->profile;
	const struct stack_style plain = {};
	struct stack_fields fields = {};

	for (size_t i = 0; i < profile->count; i++) {
		struct sample sample = stack_profile__sample(profile, i);
		struct protobuf message = {};

		if (!sample.weight)
			continue;
		stack_fields__collect(&fields, &sample, profile->layout, &plain);
		add_locations(encoder, &message, &fields);
		add_values(profile, &message, &sample);
		add_labels(encoder, &message, &sample);
		protobuf__nest(&encoder->message, PROFILE_SAMPLE, &message);
		if (encoder->message.bytes.count >= BLOCK_BYTES)
			write_out(encoder, Z_NO_FLUSH);
	}
	stack_fields__done(&fields);
}

static void add_type(struct encoder *encoder, unsigned int field, const char *type,
		     const char *unit)
{
	struct protobuf value_type = {};

	protobuf__number(&value_type, VALUE_TYPE_TYPE, string_index(encoder, type));
	protobuf__number(&value_type, VALUE_TYPE_UNIT, string_index(encoder, unit));
	protobuf__nest(&encoder->message, field, &value_type);
}

static void add_types(struct encoder *encoder)
{
	const struct stack_profile *profile = encoder->profile;
	const char *type = "samples", *unit = "count";

	if (profile->unit == STACK_UNIT_NS) {
		type = profile->event ?: "off_cpu";
		unit = "nanoseconds";
	} else if (profile->unit == STACK_UNIT_BYTES) {
		type = "space";
		unit = "bytes";
	} else if (profile->unit == STACK_UNIT_EVENTS) {
		type = profile->event ?: "events";
	}
	add_type(encoder, PROFILE_SAMPLE_TYPE, type, unit);

	if (profile->tag_use == STACK_TAG_EVENT) {
		add_type(encoder, PROFILE_SAMPLE_TYPE, profile->divisor_event, unit);
		protobuf__number(&encoder->message, PROFILE_DEFAULT_SAMPLE_TYPE,
				 string_index(encoder, type));
	} else if (stack_profile__has_cpu_time(profile)) {
		type = "cpu";
		unit = "nanoseconds";
		add_type(encoder, PROFILE_SAMPLE_TYPE, type, unit);
	}
	add_type(encoder, PROFILE_PERIOD_TYPE, type, unit);
	protobuf__number(&encoder->message, PROFILE_PERIOD,
			 stack_profile__has_cpu_time(profile) ? profile->period_ns : 1);
}

static void add_comment(struct encoder *encoder, const char *name, const char *value)
{
	OWNED_MEM char *comment = value ? mem__printf("%s: %s", name, value) : NULL;

	protobuf__number(&encoder->message, PROFILE_COMMENT, string_index(encoder, comment));
}

int stack_pprof__write(const struct stack_profile *profile, FILE *out)
{
	struct encoder encoder = {
		.profile = profile,
		.out = out,
		.strings = TABLE_OF(void *, uint64_t),
		.mappings = TABLE_OF(struct string_pair, uint64_t),
		.functions = TABLE_OF(struct string_pair, uint64_t),
		.locations = TABLE_OF(void *, uint64_t),
	};
	const int gzip_window_bits = MAX_WBITS + 16, default_memory_level = 8;
	int err;

	if (deflateInit2(&encoder.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, gzip_window_bits,
			 default_memory_level, Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	string_index(&encoder, ""); /* must be the first */
	add_types(&encoder);
	protobuf__number(&encoder.message, PROFILE_TIME_NANOS, profile->start_ns);
	protobuf__number(&encoder.message, PROFILE_DURATION_NANOS,
			 profile->end_ns - MIN(profile->start_ns, profile->end_ns));
	add_comment(&encoder, "host", profile->host);
	add_comment(&encoder, "command", profile->command_line);
	add_comment(&encoder, "filter dropped", profile->dropped_shares);
	add_samples(&encoder);
	err = write_out(&encoder, Z_FINISH) == Z_STREAM_END ? 0 : -ENOMEM;

	deflateEnd(&encoder.gzip);
	VEC_DONE(&encoder.message.bytes);
	VEC_DONE(&encoder.inlined);
	table__done(&encoder.strings);
	table__done(&encoder.mappings);
	table__done(&encoder.functions);
	table__done(&encoder.locations);
	pool__done(&encoder.pool);
	return err;
}

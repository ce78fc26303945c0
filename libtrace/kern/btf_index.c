#include "libtrace/kern/btf_index.h"

#include <stdint.h>
#include <string.h>
#include <wchar.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"

/* The kernel's KSYM_NAME_LEN. */
#define MAX_NAME_SIZE 512
#define SWEEP_BYTES (256 << 10)
#define TYPES_PER_PLACE 16
/* No name's offset has this bit. */
#define IS_HASH 0x80000000U

struct btf_index {
	struct byte_source *source;
	struct btf_header header;
	VEC(uint32_t) places; /* within the types, of ids 1, 1 + TYPES_PER_PLACE and so on */
	VEC(wchar_t) keys;    /* by id: the name's offset, and later its hash; wide for wmemchr() */
	struct btf *names;
};

/* The size of what follows a type's head, or -1 for a kind that is newer than this code. */
static long tail_size(const struct btf_type *type)
{
	static const struct {
		uint8_t fixed, each;
	} sizes[BTF_KIND_ENUM64 + 1] = {
		[BTF_KIND_INT] = { .fixed = sizeof(__u32) },
		[BTF_KIND_ARRAY] = { .fixed = sizeof(struct btf_array) },
		[BTF_KIND_STRUCT] = { .each = sizeof(struct btf_member) },
		[BTF_KIND_UNION] = { .each = sizeof(struct btf_member) },
		[BTF_KIND_ENUM] = { .each = sizeof(struct btf_enum) },
		[BTF_KIND_FUNC_PROTO] = { .each = sizeof(struct btf_param) },
		[BTF_KIND_VAR] = { .fixed = sizeof(struct btf_var) },
		[BTF_KIND_DATASEC] = { .each = sizeof(struct btf_var_secinfo) },
		[BTF_KIND_DECL_TAG] = { .fixed = sizeof(__s32) },
		[BTF_KIND_ENUM64] = { .each = 3 * sizeof(__u32) },
	};
	size_t kind = btf_kind(type);

	return kind < ARRAY_SIZE(sizes)
		       ? sizes[kind].fixed + (long)sizes[kind].each * btf_vlen(type)
		       : -1;
}

static const char *types_at(struct btf_index *index, size_t place, size_t size)
{
	return byte_source__at(index->source,
			       place + index->header.hdr_len + index->header.type_off, size);
}

/* Cuts *size to what is left of the strings. */
static const char *strings_at(struct btf_index *index, size_t offset, size_t *size)
{
	if (offset >= index->header.str_len)
		return NULL;
	*size = MIN(*size, index->header.str_len - offset);
	return byte_source__at(index->source,
			       offset + index->header.hdr_len + index->header.str_off, *size);
}

static bool list_types(struct btf_index *index)
{
	size_t size = index->header.type_len, place = 0;
	struct btf_type type;

	if (size > byte_source__size(index->source))
		return false;
	VEC_RESERVE(&index->keys, 1 + size / sizeof(type));
	VEC_PUSH(&index->keys, 0); /* void */
	while (place + sizeof(type) <= size) {
		size_t start = place, end = MIN(start + SWEEP_BYTES, size);
		const char *bytes = types_at(index, start, end - start);

		for (; place + sizeof(type) <= end; place += sizeof(type) + tail_size(&type)) {
			if (!bytes)
				return false;
			memcpy(&type, bytes + (place - start), sizeof(type));
			if (tail_size(&type) < 0 || type.name_off & IS_HASH)
				return false;
			if (index->keys.count % TYPES_PER_PLACE == 1)
				VEC_PUSH(&index->places, place);
			index->keys.items[index->keys.count++] = (wchar_t)type.name_off;
		}
	}
	return place == size;
}

/* Of the length and both ends, which is quicker than of all. Few names share those. */
static wchar_t key_of(const char *name, size_t length)
{
	const uint64_t odd = 0x9e3779b97f4a7c15ULL;
	uint64_t first = 0, last = 0;

	if (length >= sizeof(first)) {
		memcpy(&first, name, sizeof(first));
		memcpy(&last, name + length - sizeof(last), sizeof(last));
	} else {
		memcpy(&first, name, length);
	}
	first = (first + length) * odd;
	return (wchar_t)((first ^ first >> 32 ^ last) * odd >> 32 | IS_HASH);
}

static bool hash_names(struct btf_index *index)
{
	size_t part =
		byte_source__is_in_memory(index->source) ? index->header.str_len : SWEEP_BYTES;

	for (size_t start = 0; start < index->header.str_len; start += part) {
		size_t size = part + MAX_NAME_SIZE;
		const char *text = strings_at(index, start, &size);

		if (!text)
			return false;
		for (wchar_t *key = index->keys.items, *end = key + index->keys.count; key < end;
		     key++) {
			size_t at = (uint32_t)*key - start;

			if (at < MIN(part, size) && *key)
				*key = key_of(text + at, strnlen(text + at, size - at));
		}
	}
	return true;
}

struct btf_index *btf_index__new(struct byte_source *source)
{
	OWNED(btf_index) *index = MEM_NEW(struct btf_index);
	const void *header = source ? byte_source__at(source, 0, sizeof(index->header)) : NULL;

	index->source = source;
	index->names = btf__new_empty();
	if (!header || !index->names)
		return NULL;
	memcpy(&index->header, header, sizeof(index->header));
	if (index->header.magic != BTF_MAGIC || index->header.str_len & IS_HASH ||
	    !list_types(index) || !hash_names(index))
		return NULL;
	return TAKE_PTR(index);
}

void btf_index__free(struct btf_index *index)
{
	if (!index)
		return;
	byte_source__free(index->source);
	VEC_DONE(&index->places);
	VEC_DONE(&index->keys);
	btf__free(index->names);
	free(index);
}

/* Returns the place of what follows the head, or 0. */
static size_t read_head(struct btf_index *index, __u32 id, struct btf_type *ret_head)
{
	if (!id || id >= index->keys.count)
		return 0;

	size_t place = index->places.items[(id - 1) / TYPES_PER_PLACE];

	for (__u32 before = (id - 1) % TYPES_PER_PLACE;; before--) {
		const char *bytes = types_at(index, place, sizeof(*ret_head));

		if (!bytes)
			return 0;
		memcpy(ret_head, bytes, sizeof(*ret_head));
		place += sizeof(*ret_head);
		if (!before)
			return place;
		place += tail_size(ret_head);
	}
}

/* Good until the next read. */
static const char *read_name(struct btf_index *index, __u32 offset)
{
	size_t size = MAX_NAME_SIZE;
	const char *name = strings_at(index, offset, &size);

	return name && memchr(name, '\0', size) ? name : NULL;
}

__u32 btf_index__next(struct btf_index *index, const char *name, __u32 after_id)
{
	const wchar_t *keys = index->keys.items, *end = keys + index->keys.count,
		      key = key_of(name, strlen(name));

	for (const wchar_t *at = keys + after_id + 1; at < end && (at = wmemchr(at, key, end - at));
	     at++) {
		struct btf_type head;
		const char *found =
			read_head(index, at - keys, &head) ? read_name(index, head.name_off) : NULL;

		if (found && strcmp(found, name) == 0)
			return at - keys;
	}
	return 0;
}

__u32 btf_index__find(struct btf_index *index, const char *name, __u32 kind)
{
	struct btf_type head;

	for (__u32 id = 0; (id = btf_index__next(index, name, id));) {
		if (read_head(index, id, &head) && btf_kind(&head) == kind)
			return id;
	}
	return 0;
}

static bool bring_name(struct btf_index *index, __u32 *offset)
{
	if (!*offset)
		return true;

	const char *name = read_name(index, *offset);
	int brought = name ? btf__add_str(index->names, name) : -1;

	*offset = brought;
	return brought >= 0;
}

struct btf_type *btf_index__read(struct btf_index *index, __u32 id)
{
	struct btf_type head;
	size_t place = read_head(index, id, &head);
	long size = place ? tail_size(&head) : -1;
	const char *tail = size >= 0 ? types_at(index, place, size) : NULL;

	if (!tail)
		return NULL;

	OWNED_MEM struct btf_type *type = mem__alloc(1, sizeof(head) + size);
	int named_parts = btf_is_composite(&head) || btf_is_any_enum(&head) ? btf_vlen(&head) : 0;

	*type = head;
	memcpy(type + 1, tail, size);
	if (!bring_name(index, &type->name_off))
		return NULL;
	/* Each such part begins with its name. */
	for (int i = 0; i < named_parts; i++) {
		if (!bring_name(index, (__u32 *)((char *)(type + 1) + i * size / named_parts)))
			return NULL;
	}
	return TAKE_PTR(type);
}

const struct btf *btf_index__names(const struct btf_index *index)
{
	return index->names;
}

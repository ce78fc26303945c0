#include "libtrace/kern/btf_index.h"

#include <string.h>
#include <wchar.h>

#include "libtrace/base/hash.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/vec.h"

/* The kernel's KSYM_NAME_LEN. */
#define MAX_NAME_SIZE 512
#define NAMES_PER_READ_BYTES (256 << 10)
/* No name's offset has this bit. */
#define IS_HASH 0x80000000U

struct btf_index {
	FILE *file;
	long types_start, strings_start;
	VEC(uint32_t) places; /* by id, from types_start */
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

/* Reading is cheaper than seeking, which always takes a system call. */
static bool skip(FILE *file, long size)
{
	char unused[256];

	for (long part; size > 0; size -= part) {
		part = MIN(size, (long)sizeof(unused));
		if (!fread_unlocked(unused, part, 1, file))
			return false;
	}
	return size == 0;
}

static bool list_types(struct btf_index *index, size_t size)
{
	struct btf_type type;

	VEC_PUSH(&index->places, 0); /* void */
	VEC_PUSH(&index->keys, 0);
	if (fseek(index->file, index->types_start, SEEK_SET))
		return false;
	for (size_t place = 0; place < size; place += sizeof(type) + tail_size(&type)) {
		if (!fread_unlocked(&type, sizeof(type), 1, index->file) ||
		    !skip(index->file, tail_size(&type)) || type.name_off & IS_HASH)
			return false;
		VEC_PUSH(&index->places, place);
		VEC_PUSH(&index->keys, (wchar_t)type.name_off);
	}
	return true;
}

static wchar_t key_of(const char *name)
{
	return (wchar_t)((uint32_t)hash__bytes(name, strlen(name)) | IS_HASH);
}

/* Reads strings, ends them with a zero, and returns how many bytes there were. */
static size_t read_strings(struct btf_index *index, uint32_t offset, char *out, size_t size)
{
	size_t got = fseek(index->file, index->strings_start + offset, SEEK_SET)
			     ? 0
			     : fread(out, 1, size - 1, index->file);

	out[got] = '\0';
	return got;
}

static bool hash_names(struct btf_index *index, size_t size)
{
	const size_t text_size = NAMES_PER_READ_BYTES + MAX_NAME_SIZE;
	OWNED_MEM char *text = mem__resize(NULL, text_size, 1);

	for (size_t start = 0; start < size; start += NAMES_PER_READ_BYTES) {
		size_t part = MIN(size - start, NAMES_PER_READ_BYTES);

		if (read_strings(index, start, text, text_size) < part)
			return false;
		VEC_FOR_EACH(&index->keys, key) {
			if (*key && (uint32_t)*key - start < part)
				*key = key_of(text + ((uint32_t)*key - start));
		}
	}
	return true;
}

struct btf_index *btf_index__new(FILE *file)
{
	OWNED(btf_index) *index = MEM_NEW(struct btf_index);
	struct btf_header header;

	index->file = file;
	index->names = btf__new_empty();
	if (!file || !index->names || !fread(&header, sizeof(header), 1, file) ||
	    header.magic != BTF_MAGIC || header.str_len & IS_HASH)
		return NULL;
	index->types_start = (long)header.hdr_len + header.type_off;
	index->strings_start = (long)header.hdr_len + header.str_off;
	if (!list_types(index, header.type_len) || !hash_names(index, header.str_len))
		return NULL;
	return TAKE_PTR(index);
}

void btf_index__free(struct btf_index *index)
{
	if (!index)
		return;
	owned__fclose(&index->file);
	VEC_DONE(&index->places);
	VEC_DONE(&index->keys);
	btf__free(index->names);
	free(index);
}

static bool read_head(struct btf_index *index, __u32 id, struct btf_type *ret_head)
{
	return id && id < index->places.count &&
	       !fseek(index->file, index->types_start + index->places.items[id], SEEK_SET) &&
	       fread(ret_head, sizeof(*ret_head), 1, index->file);
}

__u32 btf_index__next(struct btf_index *index, const char *name, __u32 after_id)
{
	const wchar_t *keys = index->keys.items, *end = keys + index->keys.count,
		      key = key_of(name);

	for (const wchar_t *at = keys + after_id + 1; at < end && (at = wmemchr(at, key, end - at));
	     at++) {
		char found[MAX_NAME_SIZE];
		struct btf_type head;

		if (read_head(index, at - keys, &head) &&
		    read_strings(index, head.name_off, found, sizeof(found)) &&
		    strcmp(found, name) == 0)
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
	char name[MAX_NAME_SIZE];

	if (!*offset)
		return true;

	int brought = read_strings(index, *offset, name, sizeof(name))
			      ? btf__add_str(index->names, name)
			      : -1;

	*offset = brought;
	return brought >= 0;
}

struct btf_type *btf_index__read(struct btf_index *index, __u32 id)
{
	struct btf_type head;
	long size = read_head(index, id, &head) ? tail_size(&head) : -1;

	if (size < 0)
		return NULL;

	OWNED_MEM struct btf_type *type = mem__alloc(1, sizeof(head) + size);
	int named_parts = btf_is_composite(&head) || btf_is_any_enum(&head) ? btf_vlen(&head) : 0;

	*type = head;
	if ((size && !fread(type + 1, size, 1, index->file)) || !bring_name(index, &type->name_off))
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

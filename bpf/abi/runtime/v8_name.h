/*
 * Copies a JavaScript function's name and file out of V8's heap, the same in BPF and in user space.
 * Define runtime_read() first.
 *
 * The text is a row of pieces, since one string can mix Latin-1 and UTF-16. Each starts with a byte
 * that has its size.
 */
#pragma once

#include "bpf/abi/runtime/runtime.h"

/* A name's flags. */
#define V8_FUNCTION_IS_CUT 1
#define V8_SOURCE_IS_CUT 2

#define V8_PIECE_IS_WIDE 0x80
#define V8_PIECE_MAX_BYTES 126
/* These leave room for several pieces. */
#define V8_FUNCTION_BYTES (RUNTIME_FUNCTION_BYTES - 16)
#define V8_SOURCE_BYTES (RUNTIME_SOURCE_BYTES - 8)

/* What has been the same in every release, given pointers of full width. */
#define V8_MAP_TYPE 12
#define V8_MAP_IS_CALLABLE (2 << 16)
#define V8_STRING_LENGTH 12
#define V8_STRING_FIRST 16 /* the characters, or the string that has them or their first part */
#define V8_STRING_SECOND 24
#define V8_STRING_IS_NARROW 8
#define V8_STRING_SHAPE_MASK 7
#define V8_FIRST_NON_STRING_TYPE 0x80
/* A scope with this many variables has a table in place of their names. */
#define V8_MANY_LOCALS 75

enum v8_string_shape {
	V8_STRING_FLAT = 0,
	V8_STRING_JOINED = 1,
	V8_STRING_SLICE = 3,
	V8_STRING_THIN = 5,
};

/* An object's address has its lowest bit set. Any other word is a small integer. */
#define V8_TAG 1
#define V8_TYPE_INTEGER 0xfffe
#define V8_TYPE_UNREADABLE 0xffff

ABI_INLINE __u32 v8__integer(__u64 word)
{
	return word >> 32;
}

/* A failed read gives an object that cannot be read either. */
ABI_INLINE __u64 v8__field(void *memory, __u64 object, __u64 offset)
{
	__u64 word;

	return runtime_read(memory, object - V8_TAG + offset, &word, sizeof(word)) ? word : V8_TAG;
}

/* An object's type, with its map's flags above. */
ABI_INLINE __u32 v8__traits(void *memory, __u64 object)
{
	__u32 traits;

	if (!(object & V8_TAG))
		return V8_TYPE_INTEGER;

	__u64 map = v8__field(memory, object, 0);

	/* The collector has moved it, and left the new address in place of the map. */
	if (!(map & V8_TAG))
		map = v8__field(memory, map + V8_TAG, 0);
	return runtime_read(memory, map - V8_TAG + V8_MAP_TYPE, &traits, sizeof(traits))
		       ? traits
		       : V8_TYPE_UNREADABLE;
}

ABI_INLINE __u32 v8__type(void *memory, __u64 object)
{
	return (__u16)v8__traits(memory, object);
}

/* -1 if it cannot be read. */
ABI_INLINE __s64 v8__length(void *memory, __u64 string)
{
	__u32 length;

	return runtime_read(memory, string - V8_TAG + V8_STRING_LENGTH, &length, sizeof(length))
		       ? (__s64)length
		       : -1;
}

/* Leaves a string as it is, and makes anything else, or an empty one, 0. */
ABI_INLINE __u64 v8__text(void *memory, __u64 object)
{
	__u32 type = v8__type(memory, object);

	if (type == V8_TYPE_UNREADABLE)
		return V8_TAG;
	return type < V8_FIRST_NON_STRING_TYPE && v8__length(memory, object) ? object : 0;
}

/*
 * A function that has been compiled keeps its name in its scope, after the variables. Two words on
 * is the one that the parser inferred from an assignment.
 */
ABI_INLINE __u64 v8__function_name(const struct v8_layout *layout, __u64 shared, void *memory)
{
	__u64 scope = v8__field(memory, shared, layout->shared_name);
	__u32 type = v8__type(memory, scope);

	if (type != layout->scope_type)
		return type == V8_TYPE_UNREADABLE ? V8_TAG : v8__text(memory, scope);

	__u64 count = v8__field(memory, scope, 8 + 8 * layout->scope_local_count_index);
	__u64 locals = v8__integer(count);
	__u64 offset = 8 + 8 * (layout->scope_locals_index + locals +
				(locals < V8_MANY_LOCALS ? locals : 1));

	if (count & V8_TAG)
		return V8_TAG;
	return v8__text(memory, v8__field(memory, scope, offset))
		       ?: v8__text(memory, v8__field(memory, scope, offset + 16));
}

/* Takes up the start of a function's name, or the end of a file's. */
ABI_INLINE enum naming_step v8__open_string(struct v8_cursor *cursor, __u64 string,
					    struct runtime_name *name, void *memory)
{
	__u32 type = v8__type(memory, string);
	__s64 length = v8__length(memory, string);
	__s64 room = cursor->is_source ? V8_SOURCE_BYTES : V8_FUNCTION_BYTES;

	if (type >= V8_FIRST_NON_STRING_TYPE || length <= 0)
		return NAMING_NATIVE;
	room >>= !(type & V8_STRING_IS_NARROW);
	cursor->left = length < room ? length : room;
	cursor->root = cursor->node = string;
	cursor->root_index = cursor->index = cursor->is_source ? length - cursor->left : 0;
	if (length > room)
		name->flags |= cursor->is_source ? V8_SOURCE_IS_CUT : V8_FUNCTION_IS_CUT;
	return NAMING_MORE;
}

ABI_INLINE enum naming_step v8__next_string(struct v8_cursor *cursor, struct runtime_name *name,
					    void *memory)
{
	__u64 source = cursor->source;

	cursor->source = 0;
	cursor->is_source = true;
	return source ? v8__open_string(cursor, source, name, memory) : NAMING_DONE;
}

/* Starts on a SharedFunctionInfo, which all closures of a function have in common. */
ABI_INLINE enum naming_step v8__open_name(const struct v8_layout *layout, __u64 shared,
					  struct v8_cursor *cursor, struct runtime_name *name,
					  void *memory)
{
	if (v8__type(memory, shared) != layout->shared_type)
		return NAMING_NATIVE;
	__builtin_memset(name, 0, sizeof(*name));
	*cursor = (struct v8_cursor){};

	__u64 function = v8__function_name(layout, shared, memory);
	__u64 script = v8__field(memory, shared, layout->shared_script);
	__u32 type = v8__type(memory, script);

	/* A builtin has no script, and the script of an eval has no name. */
	if (type == layout->script_type)
		cursor->source = v8__text(memory, v8__field(memory, script, layout->script_name));
	else if (type == V8_TYPE_UNREADABLE || !function)
		return NAMING_NATIVE;
	return function ? v8__open_string(cursor, function, name, memory) : NAMING_MORE;
}

ABI_INLINE bool v8__copy_piece(struct v8_cursor *cursor, bool is_wide, struct runtime_name *name,
			       void *memory)
{
	__u8 *text = (__u8 *)(cursor->is_source ? name->source : name->function);
	__u16 *used = cursor->is_source ? &name->source_size : &name->function_size;
	__u64 room = cursor->is_source ? sizeof(name->source) : sizeof(name->function);
	__s64 count = v8__length(memory, cursor->node) - (__s64)cursor->index;
	__u64 at = *used;

	if (count <= 0)
		return false;

	__u64 size = ((__u64)count < cursor->left ? (__u64)count : cursor->left) << is_wide;

	/* The verifier must see the bound on the very register that is passed. */
	asm volatile("" : "+r"(size));
	if (size > V8_PIECE_MAX_BYTES)
		size = V8_PIECE_MAX_BYTES;
	if (at >= room || at + 1 + size > room ||
	    !runtime_read(memory,
			  cursor->node - V8_TAG + V8_STRING_FIRST + (cursor->index << is_wide),
			  text + at + 1, size))
		return false;
	text[at] = size | (is_wide ? V8_PIECE_IS_WIDE : 0);
	*used = at + 1 + size;
	cursor->left -= size >> is_wide;
	cursor->index = cursor->root_index += size >> is_wide;
	cursor->node = cursor->root;
	return true;
}

ABI_INLINE bool v8__enter_half(struct v8_cursor *cursor, void *memory)
{
	__u64 first = v8__field(memory, cursor->node, V8_STRING_FIRST);
	__s64 length = v8__length(memory, first);
	bool is_root = cursor->node == cursor->root;

	if (length < 0)
		return false;
	if (cursor->index < (__u64)length) {
		cursor->node = first;
		return true;
	}
	cursor->node = v8__field(memory, cursor->node, V8_STRING_SECOND);
	cursor->index -= length;
	if (is_root) {
		cursor->root = cursor->node;
		cursor->root_index = cursor->index;
	}
	return true;
}

ABI_INLINE bool v8__enter_slice(struct v8_cursor *cursor, void *memory)
{
	__u64 start = v8__field(memory, cursor->node, V8_STRING_SECOND);

	cursor->index += v8__integer(start);
	cursor->node = v8__field(memory, cursor->node, V8_STRING_FIRST);
	return !(start & V8_TAG);
}

/* Goes one node down the tree, or copies one leaf. */
ABI_INLINE enum naming_step v8__copy_more(struct v8_cursor *cursor, struct runtime_name *name,
					  void *memory)
{
	if (!cursor->left)
		return v8__next_string(cursor, name, memory);

	__u32 type = v8__type(memory, cursor->node);
	bool is_read = false;

	if (type >= V8_FIRST_NON_STRING_TYPE)
		return NAMING_NATIVE;
	switch (type & V8_STRING_SHAPE_MASK) {
	case V8_STRING_FLAT:
		is_read = v8__copy_piece(cursor, !(type & V8_STRING_IS_NARROW), name, memory);
		break;
	case V8_STRING_JOINED:
		is_read = v8__enter_half(cursor, memory);
		break;
	case V8_STRING_SLICE:
		is_read = v8__enter_slice(cursor, memory);
		break;
	case V8_STRING_THIN:
		cursor->node = v8__field(memory, cursor->node, V8_STRING_FIRST);
		is_read = true;
		break;
	default:
		break;
	}
	return is_read ? NAMING_MORE : NAMING_NATIVE;
}

/* Copies the names of Perl's subs, packages and files. Define runtime_read() first. */
#pragma once

#include "bpf/abi/runtime/name_copy.h"
#include "bpf/abi/runtime/pointer.h"

/* A value starts with a pointer to its body. */
#define PERL_VALUE_FLAGS 12
#define PERL_VALUE_CONTENT 16
#define PERL_TYPE_MASK 0xff
#define PERL_TYPE_CODE 13
#define PERL_TYPE_FORMAT 14
#define PERL_HASH_HAS_AUX 0x02000000

#define PERL_HASH_LAST_BUCKET 24
#define PERL_HASH_AUX 32
#define PERL_AUX_NAME_COUNT 28
#define PERL_GLOB_NAME 32 /* its package follows */
#define PERL_CODE_PACKAGE 32
#define PERL_CODE_GLOB 56
#define PERL_CODE_FILE 64
#define PERL_CODE_FLAGS 92
#define PERL_CODE_IS_NAMED 0x8000 /* it has a name in place of a glob */
#define PERL_KEY_TEXT 8		  /* after its hash and its length */
#define PERL_MAX_PATH_WORDS 64

/* A path has no stored length. Whole words never reach into the next page. */
ABI_INLINE bool perl__read_path(__u64 path, struct runtime_name *name, void *memory)
{
	const __u64 ones = 0x0101010101010101ULL;
	__u64 at = path & ~7ULL, before = (1ULL << path % 8 * 8) - 1, zeroes = 0, word;

	for (int i = 0; i < PERL_MAX_PATH_WORDS && !zeroes; i++, at += 8, before = 0) {
		if (!runtime_read(memory, at, &word, sizeof(word)))
			return false;
		word |= before;
		zeroes = (word - ones) & ~word & ones << 7;
	}

	/* The top bit of each byte before the first zero, summed. */
	__u64 last = (((zeroes & -zeroes) - 1) >> 7 & ones) * ones >> 56;

	return runtime_name__read_source(name, path, at - 8 + last - path, memory);
}

/* A value has a type, so these are 0 only if they cannot be read. */
ABI_INLINE __u32 perl__flags(__u64 value, void *memory)
{
	return runtime__pointer(memory, value + PERL_VALUE_FLAGS - 4) >> 32;
}

/* A package that has been deleted has no name. One with several has an array of them. */
ABI_INLINE bool perl__read_package(const struct perl_layout *layout, __u64 package,
				   struct runtime_name *name, void *memory)
{
	__u32 flags = perl__flags(package, memory);
	__u64 word;

	if (!(flags & PERL_HASH_HAS_AUX))
		return flags;

	__u64 body = runtime__pointer(memory, package), aux = body + PERL_HASH_AUX;

	if (!layout->has_aux_in_body) {
		if (!runtime_read(memory, body + PERL_HASH_LAST_BUCKET, &word, sizeof(word)))
			return false;
		aux = runtime__pointer(memory, package + PERL_VALUE_CONTENT) + 8 * (word + 1);
	}
	if (!runtime_read(memory, aux + PERL_AUX_NAME_COUNT - 4, &word, sizeof(word)))
		return false;
	if (word >> 32)
		aux = runtime__pointer(memory, aux);
	if (!runtime_read(memory, aux, &word, sizeof(word)))
		return false;

	__u64 key = word;

	return !key || (runtime_read(memory, key, &word, sizeof(word)) &&
			runtime_name__read_scope(name, key + PERL_KEY_TEXT, word >> 32, memory));
}

ABI_INLINE bool perl__read_sub(const struct perl_layout *layout, __u64 body,
			       struct runtime_name *name, void *memory)
{
	__u64 key = runtime__pointer(memory, body + PERL_CODE_GLOB), word;
	__u64 field = body + PERL_CODE_PACKAGE;

	if (!runtime_read(memory, body + PERL_CODE_FLAGS - 4, &word, sizeof(word)))
		return false;
	if (!(word >> 32 & PERL_CODE_IS_NAMED)) {
		field = runtime__pointer(memory, key) + PERL_GLOB_NAME + 8;
		key = runtime__pointer(memory, field - 8);
	}
	return runtime_read(memory, key, &word, sizeof(word)) &&
	       runtime_name__read_function(name, key + PERL_KEY_TEXT, word >> 32, memory) &&
	       runtime_read(memory, field, &word, sizeof(word)) &&
	       (!word || perl__read_package(layout, word, name, memory));
}

/* Returns the body of a sub or a format, or 0. */
ABI_INLINE __u64 perl__code_body(__u64 code, void *memory)
{
	__u32 type = perl__flags(code, memory) & PERL_TYPE_MASK;

	return type == PERL_TYPE_CODE || type == PERL_TYPE_FORMAT ? runtime__pointer(memory, code)
								  : 0;
}

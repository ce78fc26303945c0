#include "libtrace/base/hash.h"

#include <string.h>
#include <sys/auxv.h>

static uint64_t seed;

__attribute__((constructor)) static void choose_seed(void)
{
	memcpy(&seed, (const void *)getauxval(AT_RANDOM), sizeof(seed));
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	__uint128_t product = (__uint128_t)(hash ^ word) * 0x9e3779b97f4a7c15ULL;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash__bytes(const void *data, size_t size)
{
	const char *bytes = data;
	uint64_t hash = mix(seed, size), word;

	for (; size >= sizeof(word); size -= sizeof(word), bytes += sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		hash = mix(hash, word);
	}
	word = 0;
	if (size)
		memcpy(&word, bytes, size);
	return mix(mix(hash, word), seed);
}

#include "libtrace/elf/mini_debug_info.h"

#include <lzma.h>

#include "libtrace/base/vec.h"
#include "libtrace/sys/memory_budget.h"

#define MAX_PACKED_BYTES (16 << 20)
#define MAX_UNPACKED_BYTES (128 << 20)
/* Symbol tables shrink about tenfold, but the padding in a small file does far better. */
#define MAX_RATIO 50
#define ALWAYS_ALLOWED_BYTES (4 << 20)
/* What `xz -9` needs, though it touches no more of that than it unpacks. */
#define MAX_DECODER_BYTES (80 << 20)
#define STEP_BYTES (64 << 10)

struct elf_file *mini_debug_info__open(const struct elf_file *elf)
{
	const struct elf_section *section = elf_file__section_named(elf, ".gnu_debugdata");
	OWNED_MEM uint8_t *packed = elf_file__load_section(elf, section, MAX_PACKED_BYTES);
	OWNED_VEC VEC(uint8_t) image = {};
	lzma_stream stream = LZMA_STREAM_INIT;

	if (!packed)
		return NULL;

	uint64_t limit = ALWAYS_ALLOWED_BYTES + section->size * MAX_RATIO;
	lzma_ret status = lzma_stream_decoder(&stream, MAX_DECODER_BYTES, 0);
	stream.next_in = packed;
	stream.avail_in = section->size;
	while (status == LZMA_OK && image.count < limit && image.count < MAX_UNPACKED_BYTES) {
		/* The image may double, and is then copied; the decoder keeps as much again. */
		if (image.count + STEP_BYTES > image.capacity &&
		    !memory_budget__allows(5 * image.count)) {
			memory_budget__note_lost_names();
			break;
		}
		VEC_RESERVE(&image, STEP_BYTES);
		stream.next_out = image.items + image.count;
		stream.avail_out = STEP_BYTES;
		status = lzma_code(&stream, LZMA_FINISH);
		image.count = stream.total_out;
	}
	lzma_end(&stream);
	return status == LZMA_STREAM_END ? elf_file__from_memory(image.items, image.count) : NULL;
}

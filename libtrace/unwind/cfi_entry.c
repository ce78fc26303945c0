#include "libtrace/unwind/cfi_entry.h"

#define MAX_AUGMENTATION 16

static uint64_t read_length(struct cursor *bytes, bool *ret_is_wide)
{
	uint64_t length = cursor__unsigned(bytes, 4);

	*ret_is_wide = length == UINT32_MAX;
	return *ret_is_wide ? cursor__unsigned(bytes, 8) : length;
}

uint64_t cfi_entry__size(struct cursor bytes)
{
	bool is_wide;
	uint64_t length = read_length(&bytes, &is_wide);

	if (!length || length > INT64_MAX)
		return 0;
	return length + (is_wide ? CFI_LENGTH_SIZE : 4);
}

bool cfi_entry__parse(struct cursor bytes, enum cfi_format format, struct cfi_entry *ret_entry)
{
	bool is_wide;
	uint64_t length = read_length(&bytes, &is_wide);
	struct cursor body = cursor__take(&bytes, length);
	uint64_t id_address = body.address;
	uint64_t id = cursor__unsigned(&body, is_wide && format == CFI_DEBUG_FRAME ? 8 : 4);

	if (format == CFI_EH_FRAME) {
		ret_entry->is_cie = id == 0;
		ret_entry->cie_address = id_address - id;
	} else {
		ret_entry->is_cie = id == (is_wide ? UINT64_MAX : UINT32_MAX);
		ret_entry->cie_address = id;
	}
	ret_entry->body = body;
	return !body.failed;
}

static bool parse_augmentation(const char *letters, struct cursor *body, struct cfi_cie *cie)
{
	if (!*letters)
		return true;
	if (*letters != 'z')
		return false;

	struct cursor data = cursor__take(body, cursor__uleb(body));

	cie->has_augmentation_data = true;
	for (letters++; *letters; letters++) {
		switch (*letters) {
		case 'R':
			cie->pointer_encoding = cursor__byte(&data);
			break;
		case 'P': /* the personality routine */
			cursor__pointer(&data, cursor__byte(&data) & POINTER_FORMAT_MASK);
			break;
		case 'L': /* the encoding of exception tables */
			cursor__byte(&data);
			break;
		case 'S':
			cie->is_signal_frame = true;
			break;
		case 'B': /* arm64: return addresses are signed with the B key */
		case 'G': /* arm64: the frame is tagged */
			break;
		default:
			return false;
		}
	}
	return !data.failed;
}

bool cfi_cie__parse(const struct cfi_entry *entry, struct cfi_cie *ret_cie)
{
	struct cursor body = entry->body;
	uint8_t version = cursor__byte(&body);
	char letters[MAX_AUGMENTATION] = { 0 };

	if (!entry->is_cie || (version != 1 && version != 3 && version != 4))
		return false;
	for (size_t i = 0; !cursor__accept(&body, 0); i++) {
		if (i == sizeof(letters) - 1)
			return false;
		letters[i] = (char)cursor__byte(&body);
	}
	/* The sizes of an address and of a segment selector. */
	if (version == 4 && !(cursor__accept(&body, 8) && cursor__accept(&body, 0)))
		return false;

	*ret_cie = (struct cfi_cie){ .pointer_encoding = POINTER_ABSOLUTE };
	ret_cie->code_alignment = cursor__uleb(&body);
	ret_cie->data_alignment = cursor__sleb(&body);
	ret_cie->return_column = version == 1 ? cursor__byte(&body) : cursor__uleb(&body);
	if (!parse_augmentation(letters, &body, ret_cie))
		return false;
	ret_cie->instructions = body;
	return !body.failed;
}

bool cfi_fde__parse(const struct cfi_entry *entry, const struct cfi_cie *cie,
		    struct cfi_fde *ret_fde)
{
	struct cursor body = entry->body;
	uint64_t start = cursor__pointer(&body, cie->pointer_encoding);
	uint64_t size = cursor__pointer(&body, cie->pointer_encoding & POINTER_FORMAT_MASK);

	/* All that it can hold is the address of the exception tables. */
	struct cursor data =
		cursor__take(&body, cie->has_augmentation_data ? cursor__uleb(&body) : 0);

	*ret_fde = (struct cfi_fde){ .range = { start, start + size }, .instructions = body };
	while (data.size && !ret_fde->has_landing_pads)
		ret_fde->has_landing_pads = cursor__byte(&data);
	return !entry->is_cie && !body.failed && start + size > start;
}

#include "libtrace/profile/frame_copy.h"

#include <string.h>

static const char *keep_text(const char *text, bytes_keeper *keep, void *context)
{
	return text ? keep(context, text, strlen(text)) : NULL;
}

static const struct frame_module *keep_module(const struct frame_module *module, bytes_keeper *keep,
					      void *context)
{
	struct frame_module copy = { keep_text(module->name, keep, context),
				     keep_text(module->path, keep, context),
				     keep_text(module->build_id, keep, context) };

	if (!copy.name || (module->path && !copy.path))
		return NULL;
	return keep(context, &copy, sizeof(copy));
}

const struct frame *frame_copy__make(const struct frame *frame, bytes_keeper *keep, void *context)
{
	struct frame copy;

	memset(&copy, 0, sizeof(copy)); /* its padding too, since copies compare as bytes */
	copy.name = keep_text(frame->name, keep, context);
	copy.module = frame->module ? keep_module(frame->module, keep, context) : NULL;
	copy.file = keep_text(frame->file, keep, context);
	copy.line = frame->line;
	copy.kind = frame->kind;
	copy.inlined = frame->inlined;
	copy.java = frame->java;
	copy.unnamed = frame->unnamed;
	copy.address = frame->address;
	copy.offset = frame->offset;
	copy.file_offset = frame->file_offset;
	return copy.name ? keep(context, &copy, sizeof(copy)) : NULL;
}

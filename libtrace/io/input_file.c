#include "libtrace/io/input_file.h"

#include <errno.h>
#include <string.h>

#include "libtrace/base/log.h"

int input_file__open(struct input_file *file, const char *path)
{
	if (strcmp(path, "-") == 0)
		*file = (struct input_file){ "standard input", stdin };
	else
		*file = (struct input_file){ path, fopen(path, "re") };
	return file->stream ? 0 : log_errno(-errno, "cannot read %s", path);
}

void input_file__done(struct input_file *file)
{
	if (file->stream && file->stream != stdin)
		fclose(file->stream);
}

int input_file__conclude(const struct input_file *file, const struct input_kind *kind, int err,
			 const struct line_tally *lines, bool is_one_of_several)
{
	const char *name = file->name;

	if (err == -E2BIG)
		return log_error(err, "%s:%zu: the line is over %d bytes, so it is not %s", name,
				 lines->last, kind->max_line_bytes, kind->record);
	if (err == -EILSEQ)
		return log_error(err, "%s:1: compressed or UTF-16; pipe it through zcat or iconv",
				 name);
	if (err)
		return log_errno(err, "cannot read %s", name);
	if (!lines->used && lines->foreign && !is_one_of_several)
		return log_error(-ENODATA, "%s has lines of %s, and none is %s; give %s", name,
				 lines->first_foreign_tool, kind->record, kind->source);
	if (lines->foreign)
		log_note("%s: passed over %zu line%s of another kind, the first from %s", name,
			 lines->foreign, lines->foreign == 1 ? "" : "s", lines->first_foreign_tool);
	if (!lines->used && lines->foreign)
		return 0;
	if (!lines->used && (lines->skipped || !is_one_of_several))
		return log_error(-ENODATA, "%s:%zu: %s, and no line is %s; give %s", name,
				 lines->first_skipped ?: 1,
				 lines->skipped ? lines->first_reason : "empty", kind->record,
				 kind->source);
	if (lines->skipped)
		log_warn("%s:%zu: %s; skipped %zu line%s in all", name, lines->first_skipped,
			 lines->first_reason, lines->skipped, lines->skipped == 1 ? "" : "s");
	else if (!lines->used)
		log_warn("%s is empty", name);
	return 0;
}

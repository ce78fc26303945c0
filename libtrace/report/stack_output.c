#include "libtrace/report/stack_output.h"

#include <errno.h>

#include "libtrace/base/log.h"
#include "libtrace/fmt/stack_folded.h"
#include "libtrace/fmt/stack_text.h"

int stack_output__write(const struct stack_profile *profile, const struct stack_style *style,
			enum format format, FILE *out)
{
	switch (format) {
	case FORMAT_DEFAULT:
	case FORMAT_TEXT:
		stack_text__write(profile, style, out);
		return 0;
	case FORMAT_FOLDED:
		stack_folded__write(profile, style, out);
		return 0;
	default:
		return log_error(-EINVAL, "stacks cannot be written in that format; use %s",
				 STACK_OUTPUT_FORMAT_NAMES);
	}
}

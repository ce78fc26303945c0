#include "libtrace/profile/stack_output.h"

#include <errno.h>

#include "libtrace/base/log.h"
#include "libtrace/profile/stack_folded.h"
#include "libtrace/profile/stack_json.h"
#include "libtrace/profile/stack_pprof.h"
#include "libtrace/profile/stack_text.h"
#include "libtrace/profile/flame_picture.h"
#include "libtrace/profile/flame_source.h"

static void draw(const struct stack_profile *profile, const struct stack_style *style,
		 enum format format, FILE *out)
{
	OWNED(flame_graph) *graph = flame_source__from_profile(profile, style);

	if (format == FORMAT_SVG)
		flame_svg__write(graph, out);
	else
		flame_html__write(graph, out);
}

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
	case FORMAT_JSON:
		stack_json__write(profile, style, out);
		return 0;
	case FORMAT_PPROF:
		if (stack_pprof__write(profile, out))
			return log_errno(-ENOMEM, "cannot compress the profile");
		return 0;
	case FORMAT_SVG:
	case FORMAT_HTML:
		draw(profile, style, format, out);
		return 0;
	default:
		return log_error(-EINVAL, "stacks cannot be written in that format; use %s",
				 STACK_OUTPUT_FORMAT_NAMES);
	}
}

#include "libtrace/io/format.h"

#include <stddef.h>

#include "libtrace/base/macros.h"
#include "libtrace/base/text.h"

const char *const format_names[] = { "text",  "folded", "json", "prometheus", "pprof",
				     "trace", "svg",	"html", NULL };

enum format format__of_ending(const char *path)
{
	static const struct {
		const char *ending;
		enum format format;
	} endings[] = {
		{ ".trace.json", FORMAT_TRACE }, { ".folded", FORMAT_FOLDED },
		{ ".jsonl", FORMAT_JSON },	 { ".json", FORMAT_JSON },
		{ ".prom", FORMAT_PROMETHEUS },	 { ".pb.gz", FORMAT_PPROF },
		{ ".svg", FORMAT_SVG },		 { ".html", FORMAT_HTML },
	};

	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		if (text__ends_with(path, endings[i].ending))
			return endings[i].format;
	}
	return FORMAT_DEFAULT;
}

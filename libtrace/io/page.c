#include "libtrace/io/page.h"

#include "libtrace/io/markup.h"

/* Declares a string that holds the files one after another, from the root of the source tree. */
#define EMBED(symbol, files)                                                                       \
	__asm__(".pushsection .rodata." #symbol ",\"a\"\n" #symbol ":\n" files ".byte 0\n"         \
		".popsection");                                                                    \
	extern const char symbol[] __attribute__((visibility("hidden")))
#define VIEWER_FILE(name) ".incbin \"viewer/" name "\"\n"

/* clang-format off */
EMBED(page_style, VIEWER_FILE("page.css"));
EMBED(flame_graph_style, VIEWER_FILE("flame.css"));
EMBED(flame_graph_body, VIEWER_FILE("flame.html"));
EMBED(flame_graph_script,
      VIEWER_FILE("page.js")
      VIEWER_FILE("flame_names.js")
      VIEWER_FILE("stacks.js")
      VIEWER_FILE("flame_fold.js")
      VIEWER_FILE("flame_sums.js")
      VIEWER_FILE("flame_choices.js")
      VIEWER_FILE("flame_boxes.js")
      VIEWER_FILE("flame_search.js")
      VIEWER_FILE("flame_view.js")
      VIEWER_FILE("flame_table.js")
      VIEWER_FILE("flame_canvas.js")
      VIEWER_FILE("flame_controls.js")
      VIEWER_FILE("timeline.js")
      VIEWER_FILE("flame.js"));
EMBED(heat_map_style, VIEWER_FILE("heat.css"));
EMBED(heat_map_body, VIEWER_FILE("heat.html"));
EMBED(heat_map_script,
      VIEWER_FILE("page.js")
      VIEWER_FILE("heat.js"));
EMBED(slow_spans_style, VIEWER_FILE("slow.css"));
EMBED(slow_spans_body, VIEWER_FILE("slow.html"));
EMBED(slow_spans_script,
      VIEWER_FILE("page.js")
      VIEWER_FILE("waterfall.js")
      VIEWER_FILE("slow.js"));
/* clang-format on */

static const struct {
	const char *own_style, *body, *script;
} viewers[] = {
	[PAGE_FLAME_GRAPH] = { flame_graph_style, flame_graph_body, flame_graph_script },
	[PAGE_HEAT_MAP] = { heat_map_style, heat_map_body, heat_map_script },
	[PAGE_SLOW_SPANS] = { slow_spans_style, slow_spans_body, slow_spans_script },
};

void page__begin(FILE *out, enum page_viewer viewer, const char *title)
{
	fputs("<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
	      "script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data:\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	      "<link rel=\"icon\" href=\"data:,\">\n<title>",
	      out);
	markup__text(out, title);
	fprintf(out, "</title>\n<style>\n%s%s</style>\n</head>\n<body>\n%s", page_style,
		viewers[viewer].own_style, viewers[viewer].body);
}

struct json page__begin_data(FILE *out)
{
	struct json json = JSON_TO(out);

	fputs("<script id=\"data\" type=\"application/json\">", out);
	json__begin_object(&json, NULL);
	return json;
}

void page__pair(struct json *json, const char *first, const char *second)
{
	json__begin_array(json, NULL);
	json__string(json, NULL, first);
	json__string(json, NULL, second);
	json__end_array(json);
}

void page__end(struct json *json, enum page_viewer viewer)
{
	json__end_object(json);
	fprintf(json->out, "</script>\n<script>\n%s</script>\n</body>\n</html>\n",
		viewers[viewer].script);
}

#include "libtrace/io/markup.h"

#include "libtrace/base/text.h"

#define FIRST_WIDE_CHARACTER 0x1100
#define SWATCH_SIZE 11

static const char svg_style[] =
	"text{font:12px system-ui,sans-serif;fill:#1c2128}"
	".title{font-size:18px;font-weight:600}"
	".heading{font-size:14px;font-weight:600}"
	".note{fill:#57606a}"
	".mono{font:11px 'DejaVu Sans Mono',Menlo,Consolas,monospace}"
	".end{text-anchor:end}.mid{text-anchor:middle}"
	".rule{stroke:#8c959f;fill:none}.plot{fill:#fff}.hatch{stroke:#c3c9d0}";

/* Returns the bytes that it took. */
static size_t write_character(FILE *out, const char *text)
{
	uint32_t character;
	size_t length = text__decode(text, &character);

	/* XML has no way to write U+FFFE and U+FFFF. */
	if (!length || !text__is_printable(character) || (character | 1) == 0xffff)
		putc('?', out);
	else if (character == '<')
		fputs("&lt;", out);
	else if (character == '>')
		fputs("&gt;", out);
	else if (character == '&')
		fputs("&amp;", out);
	else if (character == '"')
		fputs("&quot;", out);
	else
		fwrite(text, 1, length, out);
	return length ?: 1;
}

/* Errs on the wide side, so that a label never runs over its box. */
static size_t character_columns(const char *text)
{
	uint32_t character;

	return text__decode(text, &character) && character >= FIRST_WIDE_CHARACTER ? 2 : 1;
}

void markup__text(FILE *out, const char *text)
{
	while (*text)
		text += write_character(out, text);
}

size_t markup__columns(const char *text)
{
	size_t columns = 0;
	uint32_t character;

	for (; *text; text += text__decode(text, &character) ?: 1)
		columns += character_columns(text);
	return columns;
}

const char *markup__last_columns(const char *text, size_t columns)
{
	uint32_t character;

	for (size_t left = markup__columns(text); left > columns;
	     text += text__decode(text, &character) ?: 1)
		left -= character_columns(text);
	return text;
}

void markup__fitted(FILE *out, const char *text, size_t columns)
{
	if (markup__columns(text) <= columns) {
		markup__text(out, text);
		return;
	}
	for (size_t used = 0; (used += character_columns(text)) < columns;)
		text += write_character(out, text);
	fputs("…", out);
}

void svg__begin(FILE *out, int height, const char *title)
{
	svg__begin_sized(out, SVG_WIDTH, height, title);
}

void svg__begin_sized(FILE *out, int width, int height, const char *title)
{
	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
		"viewBox=\"0 0 %d %d\">\n<title>",
		width, height, width, height);
	markup__text(out, title);
	fprintf(out, "</title>\n<style>%s</style>\n", svg_style);
	fputs("<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n", out);
}

void svg__end(FILE *out)
{
	fputs("</svg>\n", out);
}

void svg__text(FILE *out, double x, double y, const char *classes, const char *text)
{
	fprintf(out, "<text x=\"%.1f\" y=\"%.1f\" class=\"%s\">", x, y, classes);
	markup__fitted(out, text, (size_t)((SVG_WIDTH - 2 * SVG_MARGIN) / SVG_CHARACTER_WIDTH));
	fputs("</text>\n", out);
}

void svg__swatch(FILE *out, double x, double y, const char *fill, const char *name)
{
	fprintf(out,
		"<rect x=\"%.1f\" y=\"%.1f\" width=\"%d\" height=\"%d\" rx=\"2\" fill=\"%s\"/>", x,
		y - SWATCH_SIZE + 1, SWATCH_SIZE, SWATCH_SIZE, fill);
	svg__text(out, x + SWATCH_SIZE + 4, y, "note", name);
}

void svg__define_gap(FILE *out)
{
	fputs("<defs><pattern id=\"gap\" width=\"5\" height=\"5\" patternUnits=\"userSpaceOnUse\" "
	      "patternTransform=\"rotate(45)\">"
	      "<path d=\"M1 0v5\" stroke-width=\"1.5\" class=\"hatch\"/></pattern></defs>\n",
	      out);
}

#include "libtrace/profile/flame_colors.h"

#include <math.h>
#include <string.h>
#include <zlib.h>

#include "libtrace/io/quantity.h"

enum {
	MIDDLE_STEP = FLAME_SCALE_STEPS / 2
};

enum palette {
	PALETTE_ON_CPU,
	PALETTE_OFF_CPU,
	PALETTE_WAKER,
	PALETTES,
};

/* Degrees, and two percentages. All are light enough to carry black text. */
struct hsl {
	double hue, saturation, lightness;
};

/* Warm on the CPU, blue off it, and green for the waker. */
static const struct hsl palettes[FLAME_KINDS][PALETTES] = {
	[FLAME_NATIVE] = { { 6, 82, 71 }, { 212, 85, 77 }, { 125, 48, 72 } },
	[FLAME_CXX] = { { 52, 78, 64 }, { 188, 62, 74 }, { 78, 58, 68 } },
	[FLAME_KERNEL] = { { 30, 95, 62 }, { 228, 62, 70 }, { 160, 48, 54 } },
	[FLAME_JIT] = { { 112, 48, 64 }, { 268, 66, 80 }, { 54, 66, 68 } },
	[FLAME_INTERPRETED] = { { 290, 52, 77 }, { 318, 55, 81 }, { 32, 66, 75 } },
	[FLAME_MARKER] = { { 0, 0, 68 }, { 0, 0, 68 }, { 0, 0, 68 } },
	[FLAME_TASK] = { { 28, 30, 77 }, { 210, 24, 80 }, { 140, 18, 78 } },
	[FLAME_SEPARATOR] = { { 0, 0, 84 }, { 0, 0, 84 }, { 0, 0, 84 } },
};

static const char *const kind_names[FLAME_KINDS] = {
	[FLAME_NATIVE] = "native",
	[FLAME_CXX] = "C++ or Rust",
	[FLAME_KERNEL] = "kernel",
	[FLAME_JIT] = "JIT",
	[FLAME_INTERPRETED] = "interpreted",
	[FLAME_MARKER] = "marker",
	[FLAME_TASK] = "thread",
	[FLAME_SEPARATOR] = "",
};

static unsigned char channel(struct hsl color, double offset)
{
	double lightness = color.lightness / 100;
	double reach = color.saturation / 100 * fmin(lightness, 1 - lightness);
	double sector = fmod(offset + (color.hue + 360) / 30, 12);

	return (unsigned char)lround(
		255 * (lightness - reach * fmax(-1, fmin(1, fmin(sector - 3, 9 - sector)))));
}

static struct color from_hsl(struct hsl hsl)
{
	struct color color;

	snprintf(color.text, sizeof(color.text), "#%02x%02x%02x", channel(hsl, 0), channel(hsl, 8),
		 channel(hsl, 4));
	return color;
}

static struct hsl base_color(const struct flame_graph *graph, const struct flame_label *label)
{
	bool is_cool = graph->caption.off_cpu || graph->caption.cool_colors;

	if (label->of_waker)
		return palettes[label->kind][PALETTE_WAKER];
	return palettes[label->kind][is_cool ? PALETTE_OFF_CPU : PALETTE_ON_CPU];
}

struct color flame_color__of_label(const struct flame_graph *graph, const struct flame_label *label)
{
	unsigned long hash = crc32_z(0, (const Bytef *)label->name, strlen(label->name));
	struct hsl color = base_color(graph, label);

	if (color.saturation > 0) {
		color.hue += (double)(hash % 9) - 4;
		color.lightness += (double)(hash / 9 % 9) - 4;
	}
	return from_hsl(color);
}

struct color flame_color__of_step(int step)
{
	double strength = fabs((double)step - MIDDLE_STEP) / MIDDLE_STEP;

	return from_hsl((struct hsl){ step > MIDDLE_STEP ? 4 : 214, 90 * sqrt(strength),
				      88 - 24 * strength });
}

double flame_color__pivot(const struct flame_graph *graph)
{
	const double *total = graph->nodes.items[FLAME_ROOT].total;

	if (graph->caption.comparison != FLAME_RATIO || total[FLAME_MAIN] == 0 ||
	    total[FLAME_OTHER] == 0)
		return 1;
	return total[FLAME_MAIN] / total[FLAME_OTHER];
}

struct color flame_color__of_node(const struct flame_graph *graph, const struct flame_node *node)
{
	double octaves = FLAME_SCALE_OCTAVES;

	if (graph->caption.comparison == FLAME_PLAIN)
		return flame_color__of_label(graph, flame_graph__label(graph, node->label));
	if (node->total[FLAME_OTHER] > 0)
		octaves = log2(node->total[FLAME_MAIN] / node->total[FLAME_OTHER] /
			       flame_color__pivot(graph));
	return flame_color__of_step(
		(int)lround(MIDDLE_STEP * (1 + fmax(-1, fmin(1, octaves / FLAME_SCALE_OCTAVES)))));
}

void flame_label__describe(const struct flame_label *label, char text[static 64])
{
	bool of_waker = label->of_waker && label->kind != FLAME_SEPARATOR;

	snprintf(text, 64, "%s%s", of_waker ? "waker: " : "", kind_names[label->kind]);
}

static void list_scale(struct flame_key *key, const struct flame_graph *graph)
{
	static const char *const changes[] = { "a quarter or less", "halved", "unchanged",
					       "doubled", "four times or more, or new" };
	static const char *const remarks[] = { " or less", "", " (overall)", "", " or more" };

	for (int octave = 0; octave <= 2 * FLAME_SCALE_OCTAVES; octave++) {
		struct flame_key_entry *entry = &key->entries[key->count++];
		double ratio = ldexp(flame_color__pivot(graph), octave - FLAME_SCALE_OCTAVES);

		entry->color = flame_color__of_step(octave * MIDDLE_STEP / FLAME_SCALE_OCTAVES);
		if (graph->caption.comparison == FLAME_DIFF)
			snprintf(entry->name, sizeof(entry->name), "%s", changes[octave]);
		else
			snprintf(entry->name, sizeof(entry->name), "%s%s",
				 quantity__rounded(ratio).text, remarks[octave]);
	}
}

static void list_kinds(struct flame_key *key, const struct flame_graph *graph)
{
	bool used[2][FLAME_KINDS] = {};

	TABLE_FOR_EACH(&graph->labels, i) {
		const struct flame_label *label = flame_graph__label(graph, (uint32_t)i);

		used[label->of_waker && label->kind != FLAME_MARKER][label->kind] = true;
	}
	for (uint32_t of_waker = 0; of_waker < 2; of_waker++) {
		for (enum flame_kind kind = 0; kind < FLAME_SEPARATOR; kind++) {
			struct flame_label label = { .kind = kind, .of_waker = of_waker };

			if (!used[of_waker][kind])
				continue;
			flame_label__describe(&label, key->entries[key->count].name);
			key->entries[key->count++].color = from_hsl(base_color(graph, &label));
		}
	}
}

void flame_key__init(struct flame_key *key, const struct flame_graph *graph)
{
	key->count = 0;
	if (graph->caption.comparison == FLAME_PLAIN)
		list_kinds(key, graph);
	else
		list_scale(key, graph);
}

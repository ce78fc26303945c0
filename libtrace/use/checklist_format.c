#include "libtrace/use/checklist_format.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/io/json.h"
#include "libtrace/io/quantity.h"
#include "libtrace/io/textfile.h"

#define TITLE_WIDTH 13
#define LINE_WIDTH 100
#define MAX_IDLE_NAMES 8

static const char *const aspect_keys[ASPECTS] = { "utilization", "saturation", "errors" };

/* A list of items after a title and a label, wrapped under the first. */
struct line {
	FILE *out;
	const char *title;   /* printed once */
	bool has_long_title; /* which may then take a line of its own */
	const char *label;
	size_t column; /* 0 before the first item */
};

static void line__add(struct line *line, char *item)
{
	const int indent = TITLE_WIDTH + (int)strlen(" top ");

	text__make_printable(item);
	if (!line->column) {
		if (line->has_long_title && strlen(line->title) > TITLE_WIDTH) {
			fprintf(line->out, "%s\n", line->title);
			line->title = "";
		}
		fprintf(line->out, "%-*s %-3s ", TITLE_WIDTH, line->title, line->label);
		line->title = "";
		line->column = (size_t)indent;
	} else if (line->column + strlen(item) + strlen(", ,") > LINE_WIDTH) {
		fprintf(line->out, ",\n%*s", indent, "");
		line->column = (size_t)indent;
	} else {
		line->column += (size_t)fprintf(line->out, ", ");
	}
	line->column += (size_t)fprintf(line->out, "%s", item);
	free(item);
}

static void line__end(struct line *line)
{
	if (line->column)
		fputc('\n', line->out);
	line->column = 0;
}

static char *describe(const struct figure *figure, const char *mark)
{
	OWNED_MEM char *name = key__in_words(figure->name);

	if (figure->unknown)
		return mem__printf("%s unknown (%s)", name, figure->unknown);
	return mem__printf("%s%s %s", figure__is_flagged(figure) ? mark : "", name,
			   unit__format(figure->value, figure->unit).text);
}

static char *title_of(const struct resource *resource)
{
	const char *name =
		text__starts_with(resource->kind, "cgroup") ? resource->disk : resource->name;
	OWNED_MEM char *kind = key__in_words(resource->kind);
	char *title = mem__printf("%s%s%s", kind, name ? " " : "", name ?: "");

	text__make_printable(title);
	return title;
}

static void print_users(struct line *line, const struct top_users *top)
{
	line->label = "top";
	for (size_t i = 0; i < top->count; i++) {
		const struct user *user = &top->users[i];
		OWNED_MEM char *measure = key__in_words(i ? "" : top->measure);
		OWNED_MEM char *name =
			user->comm ? mem__printf("%s (%" PRIu32 ")%s", user->comm, user->tgid,
						 user->with_children ? " with ended children" : "")
				   : mem__strdup(user->service);

		line__add(line, mem__printf("%s%s%s %s", measure,
					    i		 ? ""
					    : user->comm ? ": "
							 : " by service: ",
					    name, unit__format(user->value, top->unit).text));
	}
	line__end(line);
}

static void print_resource(const struct resource *resource, FILE *out)
{
	static const char *const labels[ASPECTS] = { "U", "S", "E" };
	OWNED_MEM char *title = title_of(resource);
	struct line line = { .out = out, .title = title, .has_long_title = resource->labels.count };

	for (enum aspect aspect = 0; aspect < ASPECTS; aspect++) {
		line.label = labels[aspect];
		VEC_FOR_EACH(&resource->figures, figure) {
			if (figure->aspect == aspect && !figure->is_left_out)
				line__add(&line, describe(figure, "! "));
		}
		if (aspect == UTILIZATION && resource->limit_of && !resource->has_own_limit)
			line__add(&line,
				  mem__printf("the limit is that of %s", resource->limit_of));
		line__end(&line);
	}
	line.label = "";
	if (resource->remark && !resource__is_flagged(resource))
		line__add(&line, mem__strdup(resource->remark));
	line__end(&line);
	for (size_t i = 0; i < ARRAY_SIZE(resource->top_services); i++)
		print_users(&line, &resource->top_services[i]);
	for (size_t i = 0; i < ARRAY_SIZE(resource->top); i++)
		print_users(&line, &resource->top[i]);
	line.label = "log";
	VEC_FOR_EACH(&resource->messages, message) {
		line__add(&line, mem__strdup(*message));
		line__end(&line);
	}
}

static void print_idle(const struct checklist *list, FILE *out)
{
	struct line line = { .out = out, .title = "idle", .label = "" };
	size_t count = 0;

	VEC_FOR_EACH(&list->resources, resource) {
		if (resource->is_idle && count++ < MAX_IDLE_NAMES)
			line__add(&line, title_of(resource));
	}
	if (count > MAX_IDLE_NAMES)
		line__add(&line, mem__printf("%zu more", count - MAX_IDLE_NAMES));
	line__end(&line);
}

static void print_flag(const struct resource *resource, FILE *out)
{
	OWNED_MEM char *title = title_of(resource);
	OWNED_MEM char *end = mem__printf(". %s%sNext: %s", resource->remark ?: "",
					  resource->remark ? ". " : "", resource->next);
	const char *separator = ":";

	fprintf(out, "! %s", title);
	VEC_FOR_EACH(&resource->figures, figure) {
		OWNED_MEM char *text = describe(figure, "");

		if (figure__is_flagged(figure)) {
			fprintf(out, "%s %s", separator, text);
			separator = ",";
		}
	}
	text__make_printable(end);
	fprintf(out, "%s\n", end);
}

void checklist__print_text(const struct checklist *list, FILE *out)
{
	bool any_flag = false;

	fprintf(out, "Utilization, saturation and errors over %s\n\n",
		quantity__duration((double)(list->end_ns - list->start_ns)).text);
	VEC_FOR_EACH(&list->resources, resource) {
		if (!resource->is_idle)
			print_resource(resource, out);
	}
	print_idle(list, out);
	fputc('\n', out);
	VEC_FOR_EACH(&list->resources, resource) {
		if (resource__is_flagged(resource)) {
			print_flag(resource, out);
			any_flag = true;
		}
	}
	if (!any_flag)
		fputs("No errors or queueing in what was measured. For one slow process: tstates -p PID 5 1\n",
		      out);
}

static int write_text(struct output *output, const void *report)
{
	checklist__print_text(report, output__stream(output));
	return 0;
}

static void write_figures(struct json *json, const struct resource *resource)
{
	for (enum aspect aspect = 0; aspect < ASPECTS; aspect++) {
		json__begin_object(json, aspect_keys[aspect]);
		VEC_FOR_EACH(&resource->figures, figure) {
			OWNED_MEM char *key = key__with_unit(figure->name, figure->unit);

			if (figure->aspect == aspect && !figure->is_left_out)
				json__double(json, key, figure->value);
		}
		json__end_object(json);
	}
	json__begin_object(json, "unknown");
	VEC_FOR_EACH(&resource->figures, figure) {
		OWNED_MEM char *key = key__with_unit(figure->name, figure->unit);

		if (figure->unknown)
			json__string(json, key, figure->unknown);
	}
	json__end_object(json);
	json__begin_array(json, "flags");
	VEC_FOR_EACH(&resource->figures, figure) {
		OWNED_MEM char *key = key__with_unit(figure->name, figure->unit);

		if (figure__is_flagged(figure))
			json__string(json, NULL, key);
	}
	json__end_array(json);
}

static void write_users(struct json *json, const struct top_users *top)
{
	OWNED_MEM char *key = key__with_unit(top->measure, top->unit);

	json__begin_array(json, key);
	for (size_t i = 0; i < top->count; i++) {
		json__begin_object(json, NULL);
		if (top->users[i].comm) {
			json__u64(json, "pid", top->users[i].tgid);
			json__string(json, "comm", top->users[i].comm);
		}
		if (top->users[i].service)
			json__string(json, "service", top->users[i].service);
		json__double(json, "value", top->users[i].value);
		if (top->users[i].with_children)
			json__bool(json, "with_children", true);
		json__end_object(json);
	}
	json__end_array(json);
}

static void write_lists(struct json *json, const char *key, const struct top_users lists[static 2])
{
	json__begin_object(json, key);
	for (size_t i = 0; i < 2; i++) {
		if (lists[i].count)
			write_users(json, &lists[i]);
	}
	json__end_object(json);
}

static int write_json(struct output *output, const void *report)
{
	const struct checklist *list = report;
	struct json json = JSON_TO(output__stream(output));

	VEC_FOR_EACH(&list->resources, resource) {
		json__begin_line(&json, "usecheck", list->host);
		json__span(&json, list->start_ns, list->end_ns);
		json__string(&json, "resource", resource->kind);
		json__string(&json, "name", resource->name ?: "");
		labels__write_json(&resource->labels, &json);
		labels__write_json(&list->labels, &json);
		write_figures(&json, resource);
		if (resource->limit_of && !labels__find(&resource->labels, "limit_of"))
			json__string(&json, "limit_of", resource->limit_of);
		if (resource__is_flagged(resource))
			json__string(&json, "next", resource->next);
		if (resource->remark)
			json__string(&json, "remark", resource->remark);
		write_lists(&json, "top", resource->top);
		if (resource->top_services[0].count || resource->top_services[1].count)
			write_lists(&json, "top_services", resource->top_services);
		json__begin_array(&json, "messages");
		VEC_FOR_EACH(&resource->messages, message)
			json__string(&json, NULL, *message);
		json__end_array(&json);
		json__end_line(&json);
	}
	return 0;
}

static struct labels labels_of(const struct checklist *list, const struct resource *resource,
			       struct pool *pool)
{
	struct labels labels = {};

	if (resource->name && !labels__find(&resource->labels, "service"))
		labels__add(&labels, pool, "name", resource->name);
	LABELS_FOR_EACH(&resource->labels, label)
	labels__append(&labels, pool, *label);
	LABELS_FOR_EACH(&list->labels, label)
	labels__append(&labels, pool, *label);
	return labels;
}

static void add_gauge(struct prom *prom, const char *kind, const struct labels *labels,
		      const char *key, const char *help, double value)
{
	OWNED_MEM char *name = mem__printf("tracewell_usecheck_%s_%s", kind, key);
	/* Even with no series, so that the last run's does not stay in the file. */
	struct prom_metric *metric = prom__metric(prom, PROM_GAUGE, name, help);

	if (isfinite(value) && value >= 0)
		prom_metric__add(metric, labels, (prom_value)(value * 1e9 + 0.5));
}

static int write_metrics(struct output *output, const void *report)
{
	static const char *const helps[ASPECTS] = { "Utilization in the last run.",
						    "Saturation in the last run.",
						    "Errors in the last run." };
	const struct checklist *list = report;
	OWNED_PROM struct prom prom = {};
	struct pool strings = {};

	VEC_FOR_EACH(&list->resources, resource) {
		struct labels labels = labels_of(list, resource, &strings);

		VEC_FOR_EACH(&resource->figures, figure) {
			OWNED_MEM char *key =
				key__with_unit(figure->gauge ?: figure->name, figure->unit);

			add_gauge(&prom, resource->kind, &labels, key, helps[figure->aspect],
				  figure->value);
		}
		add_gauge(&prom, resource->kind, &labels, "flagged",
			  "1 if the last run saw errors or queueing.",
			  resource__is_flagged(resource));
	}
	pool__done(&strings);
	prom__add_coverage(&prom, "usecheck", &list->labels, list->end_ns - list->start_ns,
			   list->lost);
	return textfile__write(output, &prom, true);
}

const struct writer checklist_writers[] = {
	{ FORMAT_TEXT, .write = write_text },
	{ FORMAT_JSON, .write = write_json },
	{ FORMAT_PROMETHEUS, .write = write_metrics, .check = textfile__check },
	{},
};

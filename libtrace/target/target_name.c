#include "libtrace/target/target_name.h"

#include <ctype.h>
#include <string.h>

#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/base/text.h"
#include "libtrace/sys/cgroup.h"
#include "libtrace/target/cgroup_path.h"

#define MIN_ID_DIGITS 4
#define MAX_LISTED 5
#define MAX_COMPARED_BYTES 128

static const char *const kind_words[] = { "container", "pod", "unit" };

/* The lower, the better. */
enum fit {
	FIT_WHOLE,
	FIT_ENDING, /* such as a pod without its namespace, or a unit without ".service" */
	FIT_ID,
	FIT_NONE, /* plus how unlike the two are */
};

struct candidate {
	const struct known_cgroup *cgroup;
	struct cgroup_path parts;
	char *whole;
	size_t fit;
};

struct candidates {
	struct candidate *items;
	size_t count, capacity;
};

static void candidates__done(struct candidates *candidates)
{
	VEC_FOR_EACH(candidates, candidate)
		free(candidate->whole);
	VEC_DONE(candidates);
}

/* The name of that kind which the cgroup itself bears, or NULL. The caller frees it. */
static char *name_of(const struct known_cgroup *cgroup, const struct cgroup_path *parts,
		     enum name_kind kind)
{
	if (kind == NAME_UNIT) {
		char *unit = parts->ends_in_unit ? mem__strdup(basename(cgroup->path)) : NULL;

		if (unit)
			cgroup_path__unescape(unit);
		return unit;
	}
	if (!parts->ends_in_container)
		return NULL;
	if (kind == NAME_CONTAINER_ID)
		return mem__strdup(parts->container_id);
	if (kind == NAME_CONTAINER)
		return cgroup->container ? mem__strdup(cgroup->container)
					 : cgroup_path__name(cgroup->path);

	const char *slash = cgroup->container ? strrchr(cgroup->container, '/') : NULL;

	return slash ? mem__printf("%.*s", (int)(slash - cgroup->container), cgroup->container)
		     : NULL;
}

/* The fewest edits that make the text a part of the name. */
static size_t distance(const char *text, const char *name)
{
	size_t length = strnlen(text, MAX_COMPARED_BYTES), best = length;
	size_t edits[MAX_COMPARED_BYTES + 1];

	for (size_t i = 0; i <= length; i++)
		edits[i] = i;
	for (; *name; name++) {
		for (size_t i = 1, diagonal = 0; i <= length; i++) {
			bool differs = tolower((unsigned char)text[i - 1]) !=
				       tolower((unsigned char)*name);
			size_t shorter = MIN(edits[i], edits[i - 1]) + 1;
			size_t fewest = MIN(shorter, diagonal + differs);

			diagonal = edits[i];
			edits[i] = fewest;
		}
		best = MIN(best, edits[length]);
	}
	return best;
}

static size_t fit_of(const struct candidate *candidate, enum name_kind kind, const char *text)
{
	OWNED_MEM char *ending = mem__printf(kind == NAME_UNIT ? "%s.service" : "/%s", text);
	const char *whole = candidate->whole;

	/* 12 digits only stand in for a name that may yet be found. */
	if (strcmp(whole, text) == 0 && (kind != NAME_CONTAINER || candidate->cgroup->container))
		return FIT_WHOLE;
	if (kind == NAME_UNIT ? strcmp(whole, ending) == 0 : text__ends_with(whole, ending))
		return FIT_ENDING;
	if (kind == NAME_CONTAINER && strlen(text) >= MIN_ID_DIGITS &&
	    text__starts_with(candidate->parts.container_id, text))
		return FIT_ID;
	return FIT_NONE + distance(text, whole);
}

static int compare_realms(const struct candidate *a, const struct candidate *b)
{
	return COMPARE(a->parts.realm_length, b->parts.realm_length)
		       ?: strncmp(a->cgroup->path, b->cgroup->path, a->parts.realm_length);
}

/* 0 for one thing, as it shows in several hierarchies or in a pod's several containers. */
static int compare_candidates(const void *one, const void *other)
{
	const struct candidate *a = one, *b = other;
	int order = COMPARE(a->fit, b->fit) ?: compare_realms(a, b) ?: strcmp(a->whole, b->whole);

	/* Two runtimes may each have a "web". Under Kubernetes, namesakes are one's attempts. */
	if (order || strchr(a->whole, '/'))
		return order;
	return strcmp(a->parts.container_id, b->parts.container_id);
}

/* Best first, and each once. */
static void gather(struct candidates *candidates, const struct services *services,
		   enum name_kind kind, const char *text)
{
	size_t kept = 0;

	TABLE_FOR_EACH(&services->cgroups, i) {
		const struct known_cgroup *cgroup = table__value(&services->cgroups, i);
		struct candidate candidate = { cgroup, .parts = cgroup_path__parse(cgroup->path) };

		candidate.whole = cgroup->ended_ns ? NULL : name_of(cgroup, &candidate.parts, kind);
		if (!candidate.whole)
			continue;
		candidate.fit = fit_of(&candidate, kind, text);
		VEC_PUSH(candidates, candidate);
	}
	VEC_SORT(candidates, compare_candidates);
	VEC_FOR_EACH(candidates, candidate) {
		if (kept && !compare_candidates(candidate, &candidates->items[kept - 1]))
			free(candidate->whole);
		else
			candidates->items[kept++] = *candidate;
	}
	candidates->count = kept;
}

/* Those that fit at least so well. The caller frees the text. */
static char *list(const struct candidates *candidates, size_t worst_fit, bool shows_ids)
{
	char *text = mem__strdup("");
	size_t count = 0;

	while (count < candidates->count && candidates->items[count].fit <= worst_fit)
		count++;
	for (size_t i = 0; i < count && i <= MAX_LISTED; i++) {
		const struct candidate *candidate = &candidates->items[i];
		OWNED_MEM char *id = mem__printf(" (%.12s)", candidate->parts.container_id);
		OWNED_MEM char *before = text;

		if (i == MAX_LISTED)
			text = mem__printf("%s and %zu more", before, count - i);
		else
			text = mem__printf("%s%s%s%s", before, i ? ", " : "", candidate->whole,
					   shows_ids ? id : "");
	}
	return text;
}

static int report_unknown(const struct candidates *candidates, enum name_kind kind,
			  const char *text)
{
	const char *word = kind_words[kind];
	OWNED_MEM char *near = list(candidates, FIT_NONE + MAX(strlen(text) / 3, 1), false);
	OWNED_MEM char *all = list(candidates, SIZE_MAX, false);

	if (*near)
		return log_error(-ESRCH, "no running %s is called %s; did you mean %s?", word, text,
				 near);
	if (*all)
		return log_error(-ESRCH, "no running %s is called %s; this host has %s", word, text,
				 all);
	return log_error(
		-ESRCH,
		"cannot find %s %s, or any other; run as root on its host, or in a container with the host's PID namespace",
		word, text);
}

int target_name__resolve(struct target_name *name, const struct target_options *options,
			 const struct services *services)
{
	__attribute__((cleanup(candidates__done))) struct candidates candidates = {};
	enum name_kind kind = options->unit ? NAME_UNIT : options->pod ? NAME_POD : NAME_CONTAINER;
	OWNED_MEM char *text = mem__strdup(options->unit ?: options->pod ?: options->container);

	if (kind == NAME_UNIT)
		cgroup_path__unescape(text);
	gather(&candidates, services, kind, text);

	const struct candidate *best = candidates.items;

	if (!candidates.count || best->fit >= FIT_NONE)
		return report_unknown(&candidates, kind, text);
	/* As for systemctl, a unit is the system's. */
	if (kind == NAME_UNIT && best->parts.realm_length)
		return log_error(
			-ESRCH,
			"only a user or a container runs a unit %s; for that one, use --cgroup %s",
			text, best->cgroup->path);
	if (kind != NAME_UNIT && candidates.count > 1 && best[1].fit == best->fit) {
		OWNED_MEM char *rivals = list(&candidates, best->fit, kind == NAME_CONTAINER);

		return log_error(-ENOTUNIQ, "%s could be several %ss; give one of %s", text,
				 kind_words[kind], rivals);
	}
	name->kind = best->fit == FIT_ID ? NAME_CONTAINER_ID : kind;
	name->whole = name_of(best->cgroup, &best->parts, name->kind);
	name->realm = mem__printf("%.*s", (int)best->parts.realm_length, best->cgroup->path);
	return 0;
}

void target_name__done(struct target_name *name)
{
	free(TAKE_PTR(name->whole));
	free(TAKE_PTR(name->realm));
}

struct known_cgroup *target_name__match(const struct target_name *name,
					const struct services *services,
					struct known_cgroup *cgroup)
{
	struct cgroup_path parts = cgroup_path__parse(cgroup->path);
	OWNED_MEM char *whole = name_of(cgroup, &parts, name->kind);

	if (!whole || strcmp(whole, name->whole) != 0 ||
	    parts.realm_length != strlen(name->realm) ||
	    !text__starts_with(cgroup->path, name->realm))
		return NULL;
	if (name->kind == NAME_POD && parts.is_in_pod)
		return table__find(&services->cgroups, &cgroup->parent_key) ?: cgroup;
	return cgroup;
}

static void add_members(struct table *tgids, const char *path, const struct cgroup_tree *tree)
{
	OWNED_MEM char *directory = tree ? mem__printf("%s%s", tree->directory, path) : NULL;
	OWNED_FD int fd = directory ? cgroup__open(directory) : -1;
	struct table members = cgroup__members(fd);

	TABLE_FOR_EACH(&members, i)
		table__insert(tgids, table__key(&members, i), NULL);
	table__done(&members);
}

struct table target_name__list_processes(const struct target_options *options)
{
	__attribute__((cleanup(services__done))) struct services services = {};
	__attribute__((cleanup(target_name__done))) struct target_name name = {};
	struct table tgids = TABLE_OF(uint32_t, bool);

	services__scan(&services);
	if (target_name__resolve(&name, options, &services))
		return tgids;
	TABLE_FOR_EACH(&services.cgroups, i) {
		struct known_cgroup *cgroup = table__value(&services.cgroups, i);

		if (target_name__match(&name, &services, cgroup))
			add_members(&tgids, cgroup->path,
				    CGROUP_KEY_HIERARCHY(cgroup->key) ? cgroup__service_tree()
								      : cgroup__tree(""));
	}
	return tgids;
}

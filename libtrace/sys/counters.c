#include "libtrace/sys/counters.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>

#include "libtrace/base/owned.h"
#include "libtrace/base/parse.h"

#define SPACES " \t\n"

static void add_value(struct counter_row *row, const char *word)
{
	uint64_t number;

	if (row->count == COUNTER_MAX_VALUES)
		return;
	if (strcmp(word, "max") == 0)
		row->values[row->count++] = INFINITY;
	else if (parse__u64(word, &number) == 0)
		row->values[row->count++] = (double)number;
}

static void parse_row(struct counters *counters, char *line, enum counter_layout layout)
{
	struct counter_row row = {};
	char *rest = line, *word;

	if (layout == COUNTERS_DEVICE &&
	    !(strtok_r(rest, SPACES, &rest) && strtok_r(NULL, SPACES, &rest)))
		return;
	if (layout != COUNTERS_BARE) {
		word = strtok_r(rest, SPACES ":", &rest);
		if (!word)
			return;
		snprintf(row.name, sizeof(row.name), "%s", word);
	}
	while ((word = strtok_r(rest, SPACES "=", &rest)))
		add_value(&row, word);
	if (row.count)
		VEC_PUSH(&counters->rows, row);
}

static void parse_pair(struct counters *counters, char *names, char *values)
{
	const char *group = strtok_r(names, SPACES ":", &names);
	const char *again = strtok_r(values, SPACES ":", &values);
	const char *name, *value;

	if (!group || !again || strcmp(group, again) != 0)
		return;
	while ((name = strtok_r(NULL, SPACES, &names)) &&
	       (value = strtok_r(NULL, SPACES, &values))) {
		struct counter_row row = {};

		snprintf(row.name, sizeof(row.name), "%s%s", group, name);
		add_value(&row, value);
		if (row.count)
			VEC_PUSH(&counters->rows, row);
	}
}

void counters__parse(struct counters *counters, FILE *file, enum counter_layout layout)
{
	OWNED_MEM char *line = NULL;
	OWNED_MEM char *second = NULL;
	size_t capacity = 0, second_capacity = 0;

	while (getline(&line, &capacity, file) > 0) {
		if (layout != COUNTERS_PAIRED)
			parse_row(counters, line, layout);
		else if (getline(&second, &second_capacity, file) > 0)
			parse_pair(counters, line, second);
	}
	if (ferror(file))
		counters->err = -errno;
}

void counters__read(struct counters *counters, int directory, const char *path,
		    enum counter_layout layout)
{
	int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);
	OWNED_FILE FILE *file = fd >= 0 ? fdopen(fd, "r") : NULL;

	if (file)
		counters__parse(counters, file, layout);
	else
		counters->err = -errno;
}

void counters__done(struct counters *counters)
{
	VEC_DONE(&counters->rows);
}

const struct counter_row *counters__find(const struct counters *counters, const char *name)
{
	VEC_FOR_EACH(&counters->rows, row) {
		if (strcmp(row->name, name) == 0)
			return row;
	}
	return NULL;
}

double counter_row__value(const struct counter_row *row, unsigned int index)
{
	return row && index < row->count ? row->values[index] : NAN;
}

double counters__value(const struct counters *counters, const char *name, unsigned int index)
{
	return counter_row__value(counters__find(counters, name), index);
}

#include "libtrace/stacks/top_view.h"

#include <string.h>
#include <sys/eventfd.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/io/quantity.h"
#include "libtrace/profile/top_table.h"
#include "libtrace/stacks/stack_report.h"
#include "libtrace/io/terminal.h"

#define ERASE_LINE "\033[2K"
#define REVERSE "\033[7m"
#define NORMAL "\033[0m"

enum {
	LINES_ABOVE_TABLE = 2,
	REPORT_LINES = 21,
};

struct top_view {
	struct stack_capture *capture;
	struct stack_profile kind;
	struct top_table table;
	struct top_choice choice;
	int redraw_fd;
	bool reads_keys;
};

static void write_totals(const struct top_view *view, struct top_choice choice, FILE *out)
{
	double total = (double)top_weight__of(&view->table.total, choice);

	fprintf(out, "%s %s, %s lost", quantity__count(total).text,
		view->kind.unit == STACK_UNIT_SAMPLES ? "samples" : view->kind.event,
		quantity__share((double)top_weight__of(&view->table.lost, choice), total).text);
}

/* Plain lines: the totals, the keys, then the table. */
static char *compose(const struct top_view *view, struct terminal_size size)
{
	uint64_t seconds = view->table.updates;
	char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	if (!out)
		return NULL;
	if (view->choice.recent)
		fprintf(out, "Last %d s: ", (int)MIN(seconds, TOP_RECENT_UPDATES));
	else
		fprintf(out, "All %s s: ", quantity__count((double)seconds).text);
	write_totals(view, view->choice, out);
	fprintf(out, ", by %s\n%s\n", view->choice.by_total ? "total" : "self",
		view->reads_keys ? "s by self   t by total   a all or recent   q quit"
				 : "Ctrl-C quits");
	top_table__write(&view->table, view->choice,
			 MAX(size.rows, LINES_ABOVE_TABLE) - LINES_ABOVE_TABLE, size.columns, out);
	fclose(out);
	return text;
}

/* Each line is placed by its number, so that nothing scrolls if the window has just shrunk. */
static int draw(const struct top_view *view)
{
	struct terminal_size size = terminal__size();
	OWNED_MEM char *text = terminal__is_entered() ? compose(view, size) : NULL;
	unsigned int row = 0;

	if (!text)
		return 0;
	for (char *rest = text, *line; row < size.rows; row++) {
		line = strsep(&rest, "\n") ?: "";
		printf("\033[%uH" ERASE_LINE, row + 1);
		if (row == LINES_ABOVE_TABLE)
			printf(REVERSE "%-*s" NORMAL, (int)size.columns, line);
		else
			printf("%.*s", row < LINES_ABOVE_TABLE ? (int)size.columns : INT32_MAX,
			       line);
	}
	fflush(stdout);
	return 0;
}

static int on_second(void *context)
{
	struct top_view *view = context;
	struct stack_profile profile = view->kind;
	int err = stack_report__build(view->capture, &profile);

	if (err)
		return err;
	top_table__update(&view->table, &profile);
	free((void *)profile.records);
	return draw(view);
}

static int on_redraw(void *context)
{
	struct top_view *view = context;
	eventfd_t requests;

	eventfd_read(view->redraw_fd, &requests);
	return draw(view);
}

static int on_key(void *context)
{
	struct top_view *view = context;
	char key = 'q'; /* also when the terminal has gone */

	if (read(STDIN_FILENO, &key, 1) < 0 && (errno == EINTR || errno == EAGAIN))
		return 0;
	if (key == 'q')
		session__end(view->capture->session);
	else if (key == 's' || key == 't')
		view->choice.by_total = key == 't';
	else if (key == 'a')
		view->choice.recent = !view->choice.recent;
	return draw(view);
}

static int open_screen(struct top_view *view)
{
	struct session *session = view->capture->session;

	/* A command's standard input is its own. */
	view->reads_keys = isatty(STDIN_FILENO) && !session__options(session)->targets.command;
	log_hold();
	view->redraw_fd = terminal__enter(view->reads_keys);
	if (view->redraw_fd < 0)
		return log_errno(view->redraw_fd, "cannot set up the terminal");
	session__watch(session, view->redraw_fd, on_redraw, view);
	if (view->reads_keys)
		session__watch(session, STDIN_FILENO, on_key, view);
	session__every(session, NSEC_PER_SEC, on_second, view);
	return draw(view);
}

static int print_table(struct top_view *view, struct output *output)
{
	struct top_choice whole_run = { .by_total = view->choice.by_total };
	struct stack_profile profile = view->kind;
	FILE *out = output__stream(output);
	int err = stack_report__build(view->capture, &profile);

	if (err)
		return err;
	top_table__update(&view->table, &profile);
	write_totals(view, whole_run, out);
	fputc('\n', out);
	top_table__write(&view->table, whole_run, REPORT_LINES, SIZE_MAX, out);
	err = output__flush(output);
	if (!err)
		stack_report__warn(view->capture, &profile);
	free((void *)profile.records);
	return err;
}

int top_view__run(struct stack_capture *capture, struct stack_profile kind, const char *banner)
{
	struct top_view view = { .capture = capture, .kind = kind, .choice.recent = true };
	struct output *output = session__output(capture->session);
	int err = session__start(capture->session, banner);

	if (err)
		return err;
	top_table__init(&view.table);
	if (terminal__has_screen())
		err = open_screen(&view);
	if (!err)
		err = session__wait(capture->session);
	terminal__leave();
	log_release();

	if (err > 0 && output__is_stdout(output) && output__format(output) == FORMAT_TEXT)
		err = print_table(&view, output);
	else if (err > 0)
		err = stack_report__print(capture, kind);
	top_table__done(&view.table);
	return session__finish(capture->session, err);
}

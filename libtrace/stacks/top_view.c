#include "libtrace/stacks/top_view.h"

#include <string.h>
#include <sys/eventfd.h>

#include "libtrace/base/clock.h"
#include "libtrace/base/log.h"
#include "libtrace/base/mem.h"
#include "libtrace/io/quantity.h"
#include "libtrace/profile/top_table.h"
#include "libtrace/io/terminal.h"

#define ERASE_LINE "\033[2K"
#define REVERSE "\033[7m"
#define NORMAL "\033[0m"

#define LINES_ABOVE_TABLE 2

struct top_view {
	struct session *session;
	struct stack_report *report;
	struct top_table table;
	struct top_choice choice;
	int redraw_fd;
	bool reads_keys;
};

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
	top_table__write_totals(&view->table, view->choice, &view->report->kind, out);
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

	return stack_report__update_top(view->report) ?: draw(view);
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
		session__end(view->session);
	else if (key == 's' || key == 't')
		view->choice.by_total = key == 't';
	else if (key == 'a')
		view->choice.recent = !view->choice.recent;
	return draw(view);
}

static int open_screen(struct top_view *view)
{
	struct session *session = view->session;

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

int top_view__run(struct stack_report *report, const char *banner)
{
	struct session *session = report->capture->session;
	struct top_view view = { .session = session, .report = report, .choice.recent = true };
	const struct outputs *outputs = session__outputs(session);
	int err = session__start(session, banner);

	if (err)
		return err;
	top_table__init(&view.table);
	report->top = &view.table;
	report->wants_only_top = outputs->all.count == 1 && outputs__find_stdout(outputs) &&
				 outputs__find(outputs, FORMAT_TEXT);
	if (terminal__has_screen())
		err = open_screen(&view);
	if (!err)
		err = session__wait(session);
	terminal__leave();
	log_release();

	report->top_choice.by_total = view.choice.by_total;
	if (err > 0)
		err = stack_report__write(report) ?: stack_capture__warn(report->capture);
	top_table__done(TAKE_PTR(report->top));
	return session__finish(session, err);
}

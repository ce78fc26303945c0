#include "libtrace/io/terminal.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "libtrace/base/macros.h"

/* The alternate screen, with no cursor and no wrapping; and back. */
#define ENTER_SCREEN "\033[?1049h\033[?25l\033[?7l"
#define LEAVE_SCREEN "\033[0m\033[?7h\033[?25h\033[?1049l"

static struct sigaction previous[NSIG];
static struct termios line_mode;
static volatile sig_atomic_t entered;
static bool reads_keys;
static int redraw_fd = -1;

struct terminal_size terminal__size(void)
{
	struct winsize size = {};

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	return (struct terminal_size){ size.ws_col ?: 80, size.ws_row ?: 24 };
}

bool terminal__has_screen(void)
{
	return isatty(STDOUT_FILENO) && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
}

bool terminal__wants_color(void)
{
	return terminal__has_screen() && !*(getenv("NO_COLOR") ?: "");
}

static bool send_codes(const char *codes)
{
	return write(STDOUT_FILENO, codes, strlen(codes)) >= 0;
}

static void take_screen(void)
{
	struct termios key_mode = line_mode;

	key_mode.c_lflag &= ~(ICANON | ECHO);
	key_mode.c_cc[VMIN] = 1;
	key_mode.c_cc[VTIME] = 0;
	entered = true;
	if (reads_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &key_mode);
	send_codes(ENTER_SCREEN);
}

void terminal__leave(void)
{
	if (!entered)
		return;
	entered = false;
	send_codes(LEAVE_SCREEN);
	if (reads_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, &line_mode);
}

bool terminal__is_entered(void)
{
	return entered;
}

/* Returns, if at all, when a stopped process is continued. */
static void take_default_action(int number)
{
	struct sigaction ours;
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	sigaction(number, &previous[number], &ours);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigaction(number, &ours, NULL);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
	bool resumes = entered && number == SIGTSTP;
	int saved = errno;

	if (number != SIGWINCH)
		terminal__leave();
	if (previous[number].sa_flags & SA_SIGINFO)
		previous[number].sa_sigaction(number, info, context);
	else if (number != SIGWINCH)
		take_default_action(number);
	if (resumes)
		take_screen();
	eventfd_write(redraw_fd, 1);
	errno = saved;
}

int terminal__enter(bool keys)
{
	static const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGWINCH };
	struct sigaction action = { .sa_sigaction = on_signal,
				    .sa_flags = SA_SIGINFO | SA_RESTART };

	redraw_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (redraw_fd < 0)
		return -errno;
	reads_keys = keys && tcgetattr(STDIN_FILENO, &line_mode) == 0;
	sigfillset(&action.sa_mask);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		sigaction(numbers[i], NULL, &previous[numbers[i]]);
		if (previous[numbers[i]].sa_handler != SIG_IGN)
			sigaction(numbers[i], &action, NULL);
	}
	atexit(terminal__leave);
	take_screen();
	return redraw_fd;
}

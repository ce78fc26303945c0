/*
 * The main() of a tool that is linked alone, which maps 2 MB less than the whole program does, and
 * can be given capabilities that the other tools lack. The build defines its name and its table.
 */
#include "libtrace/cli/cli.h"

extern const struct cli TOOL_CLI;

int main(int argc, char **argv)
{
	return cli__main(TOOL_NAME, &TOOL_CLI, argc, argv);
}

#include "tests/workloads/steady.h"

void plugin_call(void (*callback)(void));
void plugin_await(const volatile int *flag);

FRAME void plugin_call(void (*callback)(void))
{
	callback();
	NO_TAIL_CALL();
}

/* On arm64 its return address is only in a register. */
FRAME void plugin_await(const volatile int *flag)
{
	while (!*flag)
		continue;
}

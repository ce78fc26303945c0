#include "libtrace/sys/host.h"

#include <sys/utsname.h>

const char *host__name(void)
{
	static struct utsname system;

	if (!system.sysname[0])
		uname(&system);
	return system.nodename;
}

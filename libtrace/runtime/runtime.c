#include "libtrace/runtime/runtime.h"

#include <stdarg.h>
#include <stdio.h>

void runtime_build__refuse(struct runtime_build *build, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(build->problem, sizeof(build->problem), format, arguments);
	va_end(arguments);
}

void runtime_build__refuse_release(struct runtime_build *build, const char *release,
				   const char *known)
{
	runtime_build__refuse(build, "is release %.32s, and only %s are known", release, known);
}

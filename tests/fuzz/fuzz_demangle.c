/* The demangler, and what is cut from a symbol before it and from the name afterwards. */
#include <assert.h>
#include <ctype.h>
#include <stdint.h>
#include <string.h>

#include "libtrace/base/mem.h"
#include "libtrace/base/owned.h"
#include "libtrace/sym/demangle.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	OWNED_MEM char *symbol = strndup((const char *)data, size);
	size_t length = strlen(symbol);

	demangle__trim(symbol);
	assert(!symbol[0] == !length);

	/* Whatever the input, this is a C++ name, whose text reaches our own clean-up as it is. */
	OWNED_MEM char *mangled = mem__printf("_Z%zu%sv", strlen(symbol), symbol);

	if (!isdigit((unsigned char)symbol[0]))
		free(demangle__symbol(mangled));

	/* Not Rust's "_R": that demangler can leak a few bytes when it is abandoned. */
	OWNED_MEM char *raw = mem__printf("_Z%s", symbol);

	free(demangle__symbol(raw));
	return 0;
}

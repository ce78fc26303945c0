/* Says that it holds a release of V8 that is yet to come, and waits. */
// flags: -rdynamic
#include <stdio.h>
#include <unistd.h>

int v8dbg_SmiTagMask = 1;
int version_major __asm__("_ZN2v88internal7Version6major_E") = 99;
int version_minor __asm__("_ZN2v88internal7Version6minor_E") = 1;

int main(void)
{
	puts("ready");
	fflush(stdout);
	return pause();
}

/* Recorded walks of PHP, in a generator that two others wait for. */
#include "tests/replay/replay.h"

#define TOUR " (php_tour.php)"
#define NATIVE "*;execute_ex;*zend_generator_resume*;execute_ex;zend_execute;*;_start;"
#define CHAIN                                                                                      \
	"fgets;Tour?block" TOUR ";Tour?inner_generator" TOUR "|;Tour?middle_generator" TOUR        \
	";Tour?outer_generator" TOUR ";Tour?in_generator" TOUR ";{main}" TOUR "|;"

static struct recording recordings[] = {
	{ "php", NATIVE, CHAIN },     { "php-jit", NATIVE, CHAIN }, { "php-7.4", NATIVE, CHAIN },
	{ "php-8.0", NATIVE, CHAIN }, { "php-8.1", NATIVE, CHAIN }, { "php-8.4", NATIVE, CHAIN },
	{ "php-8.5", NATIVE, CHAIN },
};

int main(void)
{
	return REPLAY_ALL(recordings);
}

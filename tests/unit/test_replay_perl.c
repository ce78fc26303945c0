/* Recorded walks of Perl, in the method of a tied variable. */
#include "tests/replay/replay.h"

#define TOUR " (perl_tour.pl)"
#define NATIVE "*;Perl_runops_standard;*;Perl_mg_get;*;Perl_runops_standard;*perl_run;*;_start;"
#define CHAIN "main::leaf" TOUR ";Shop::Cart::FETCH" TOUR "|;main::in_tie" TOUR ";<main>" TOUR "|;"

static struct recording recordings[] = {
	{ "perl", NATIVE, CHAIN },
	{ "perl-5.32", NATIVE, CHAIN },
	{ "perl-5.44", NATIVE, CHAIN },
	{ "perl-unthreaded", NATIVE, CHAIN },
};

int main(void)
{
	return REPLAY_ALL(recordings);
}

// cc: gcc
// flags: -ldflags=-w

// Calls from Go into C and libc, for a number of rounds.
package main

/*
#include <stdio.h>

__attribute__((noinline)) void format_numbers(void)
{
	char text[64];

	for (int i = 0; i < 100; i++)
		snprintf(text, sizeof(text), "%g", i / 7.0);
}
*/
import "C"

import (
	"os"
	"strconv"
)

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	for round := 0; round < rounds; round++ {
		C.format_numbers()
	}
}

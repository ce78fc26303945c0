// cc: gcc

// Calls a C function, Go's assembly and a Go function for each line of input.
package main

/*
volatile long sink;

__attribute__((noinline)) int in_c(int first, long second)
{
	sink = second;
	return first - 1;
}
*/
import "C"

import (
	"bufio"
	"fmt"
	"hash/crc32"
	"os"
)

//go:noinline
func inGo(first, second int) int { return first + second }

func main() {
	table := crc32.MakeTable(crc32.Castagnoli)
	fmt.Println()
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		C.in_c(-3, 77)
		inGo(5, 6)
		crc32.Checksum(make([]byte, 13, 99), table)
		fmt.Println()
	}
}

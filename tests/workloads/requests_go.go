// Says "ready", and for each line serves 60 requests at once. Every third parks for 50 ms and grows
// its stack meanwhile, and one in twenty panics. It prints their sum, and their time on stderr.
// flags: -ldflags=-s
package main

import (
	"bufio"
	"fmt"
	"os"
	"time"
)

//go:noinline
func grow(depth int) int {
	var room [200]int
	room[depth%len(room)] = depth
	if depth == 0 {
		return 0
	}
	return grow(depth-1) + room[depth%len(room)]
}

var tickets [60]int

//go:noinline
func begin(request int) { tickets[request]++ }

//go:noinline
func finish(request int) { tickets[request]-- }

//go:noinline
func handle(request int) (result int) {
	defer func() {
		if recover() != nil {
			result = -1
		}
	}()
	if request%20 == 1 {
		panic("bad request")
	}
	if request%3 == 0 {
		time.Sleep(50 * time.Millisecond)
		return grow(100)
	}
	return request
}

func main() {
	type reply struct {
		result int
		took   time.Duration
	}
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		replies := make(chan reply)
		for request := range tickets {
			go func(request int) {
				began := time.Now()
				begin(request)
				result := handle(request)
				finish(request)
				replies <- reply{result, time.Since(began)}
			}(request)
		}
		sum, total := 0, time.Duration(0)
		for range tickets {
			each := <-replies
			sum += each.result
			total += each.took
		}
		fmt.Println(sum)
		fmt.Fprintln(os.Stderr, total.Nanoseconds())
	}
}

// Like lines.c.
package main

import "fmt"

var sink, divisor uint64 = 1, 7

func innermost(value uint64) uint64 {
	return ((value*value+1)/divisor*value+1)/divisor*value + 1 // The hot line.
}

func between(value uint64) uint64 { return innermost(value) + 1 }

func main() {
	fmt.Println("ready")
	for {
		sink = between(sink)
	}
}

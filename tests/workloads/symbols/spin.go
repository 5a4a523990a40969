// Uses half a second in main.hotInGo.
package main

import "time"

//go:noinline
func hotInGo(n int) (sum int) {
	for i := 0; i < n; i++ {
		sum += i * i
	}
	return sum
}

func main() {
	for i, start := 0, time.Now(); i < 300 || time.Since(start) < 500*time.Millisecond; i++ {
		hotInGo(1000000)
	}
}

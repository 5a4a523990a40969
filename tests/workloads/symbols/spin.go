// Spins in main.hotInGo until it is killed.
package main

//go:noinline
func hotInGo(n int) (sum int) {
	for i := 0; i < n; i++ {
		sum += i * i
	}
	return sum
}

func main() {
	for {
		hotInGo(1000000)
	}
}

// Covered has a function for each of two ranks, and one that none calls.
package main

import (
	"fmt"
	"os"
)

var build = "plain"

func first() { fmt.Println(0, build) }

func second() { fmt.Println(1, build) }

func third() { fmt.Println(2, build) }

func main() {
	map[string]func(){"0": first, "1": second, "2": third}[os.Getenv("GORUN_RANK")]()
}

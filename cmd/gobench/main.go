// Gobench measures the library, alone under gorun or side by side with other MPIs.
// Run gobench --help for its flags. bench/README.md has the method.
package main

import (
	"os"

	"github.com/gorun-hpc/mpi/internal/bench"
)

func main() { os.Exit(bench.Main(os.Args[1:])) }

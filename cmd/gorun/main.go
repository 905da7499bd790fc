// Gorun starts a program as the ranks of a parallel job, on one host or many.
// Run gorun --help for its flags.
package main

import (
	"os"

	"github.com/gorun-hpc/mpi/internal/launch"
)

func main() { os.Exit(launch.Main(os.Args[1:])) }

// Gorun starts a program as the ranks of a parallel job, on one host or many. Run gorun --help for its flags.
//
// Package job does the work. It starts an agent on each host, and the ranks reach that agent through internal/boot.
package main

import (
	"os"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job"
)

func main() { os.Exit(job.Main(os.Args[1:])) }

// Godpu is the DPU worker as a service, for a BlueField or any other machine. See docs/dpu.md.
package main

import (
	"os"

	"github.com/gorun-hpc/mpi/internal/godpu"
)

func main() { os.Exit(godpu.Main(os.Args[1:], os.Stdout, os.Stderr)) }

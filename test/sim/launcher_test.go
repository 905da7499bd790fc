package sim

import "github.com/gorun-hpc/mpi/internal/boot"

// A patient launcher evicts nobody. Only the victim is ever lost, and the driver chooses when that is announced.
type patient struct{ boot.Launcher }

func (patient) Lost(int, error) {}

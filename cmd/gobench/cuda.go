//go:build cuda

package main

import (
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/device/cuda"
)

// openDevice gives each rank a GPU of its own, if it sees enough of them.
func openDevice(rank int) (device.Device, error) {
	if d, err := cuda.Open(rank); err == nil {
		return d, nil
	}
	return cuda.Open(0)
}

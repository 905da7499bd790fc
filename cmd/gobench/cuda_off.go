//go:build !cuda

package main

import (
	"errors"

	"github.com/gorun-hpc/mpi/device"
)

// Loading the driver takes a tag because gobench would otherwise be linked dynamically.
func openDevice(int) (device.Device, error) {
	return nil, errors.New("this gobench cannot use a GPU: build it with -tags cuda")
}

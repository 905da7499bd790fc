//go:build ucx

package mpi

import "github.com/gorun-hpc/mpi/internal/offload"

// A gorun without UCX has no worker that a prebuilt program could reach by it, so it runs the program as one.
func init() { offload.StandIn() }

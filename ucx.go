//go:build ucx

package mpi

import "github.com/gorun-hpc/mpi/internal/offload"

// A gorun that was built without UCX cannot serve as the worker of a program that uses UCX. It starts the program
// itself as the worker instead, and this call takes such a process over.
func init() { offload.StandIn(offload.AsPlainWorker) }

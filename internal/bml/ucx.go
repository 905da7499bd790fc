//go:build ucx

package bml

import _ "github.com/gorun-hpc/mpi/btl/ucx" // registers itself

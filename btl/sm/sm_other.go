//go:build !linux

package sm

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
)

func init() {
	btl.Register(btl.Factory{Name: "sm", Reach: btl.SameHost, Open: func(btl.Config) (btl.Module, error) {
		return nil, fmt.Errorf("%w: shared memory needs Linux", btl.ErrUnavailable)
	}})
}

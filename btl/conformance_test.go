package btl_test

import (
	"testing"

	"github.com/gorun-hpc/mpi/btl/btltest"
)

func TestTheExampleConforms(t *testing.T) { btltest.Run(t, loopFactory) }

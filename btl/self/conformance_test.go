package self

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi/btl/btltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) { btltest.Run(t, btltest.Registered(t, "self")) }

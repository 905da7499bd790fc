package sm

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi/btl/btltest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) { btltest.Run(t, btltest.Registered(t, "sm")) }

func TestConformanceWithoutSingleCopy(t *testing.T) {
	t.Setenv("GORUN_SM_NO_SINGLE_COPY", "1")
	btltest.Run(t, btltest.Registered(t, "sm"))
}

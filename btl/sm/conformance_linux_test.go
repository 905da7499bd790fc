package sm

import (
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/btltest"
)

func TestMain(m *testing.M) {
	if task := os.Getenv(senderVariable); task != "" {
		runSender(task)
	}
	goleak.VerifyTestMain(m)
}

// The suite's pairs get their rings after a few messages.
func TestConformance(t *testing.T) { btltest.Run(t, btltest.Registered(t, "sm")) }

func TestConformanceWithoutRings(t *testing.T) {
	f := btltest.Registered(t, "sm")
	f.Open = func(cfg btl.Config) (btl.Module, error) {
		m, err := open(cfg)
		if err == nil {
			m.(*module).grants.limit = 0
		}
		return m, err
	}
	btltest.Run(t, f)
}

func TestConformanceWithoutSingleCopy(t *testing.T) {
	t.Setenv("GORUN_SM_NO_SINGLE_COPY", "1")
	btltest.Run(t, btltest.Registered(t, "sm"))
}

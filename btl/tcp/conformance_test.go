package tcp

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi/btl/btltest"
	"github.com/gorun-hpc/mpi/internal/testenv/caller"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) { btltest.Run(t, btltest.Registered(t, "tcp")) }

func TestAnUnknownCaller(t *testing.T) { caller.Unknown(t, btltest.Registered(t, "tcp")) }

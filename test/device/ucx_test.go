//go:build ucx && cgo && linux

package device_test

import (
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

func init() {
	testenv.ConfineUCX()
	ucx := testjob.Config{Name: "ucx", Options: []mpitest.Option{mpitest.Transports("self", "ucx")}}
	for _, on := range []string{"0", "1"} {
		messageTransports = append(messageTransports, ucx.With("rma="+on, mpitest.Setting(settings.UCXSoftwareRMA, on)))
	}
	stationWays = append(stationWays, [2]string{"ucx", "auto"}, [2]string{"ucx", "put"})
	processJobs = append(processJobs, []string{"ucx"})
}

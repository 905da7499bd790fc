//go:build ucx && cgo && linux

package device_test

import (
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/testenv"
	"github.com/gorun-hpc/mpi/internal/testenv/testjob"
	"github.com/gorun-hpc/mpi/mpitest"
)

// With the tag, every kind of call runs over UCX too: with its own puts and gets, and messages and windows also without.
func init() {
	testenv.ConfineUCX()
	ucx := testjob.Config{Name: "ucx", Options: []mpitest.Option{mpitest.Transports("self", "ucx")}}
	for _, on := range []string{"0", "1"} {
		c := ucx.With("rma="+on, mpitest.Setting(settings.UCXSoftwareRMA, on))
		messageTransports, windowTransports = append(messageTransports, c), append(windowTransports, c)
	}
	for _, placement := range []string{settings.DPUOff, settings.DPULocal} {
		windowPlacements = append(windowPlacements, ucx.With("dpu="+placement, mpitest.DPU(placement)))
	}
	collectiveJobs = append(collectiveJobs, collectiveJob{"ucx", "abc", []int{2, 513, 8193, 70_001}})
	stationWays = append(stationWays, [2]string{"ucx", "auto"}, [2]string{"ucx", "put"})
	processJobs = append(processJobs, []string{"ucx"})
}

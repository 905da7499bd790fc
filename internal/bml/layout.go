package bml

import (
	"runtime"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
	sysproc "github.com/gorun-hpc/mpi/internal/sys/proc"
)

// Entry returns what this rank publishes of itself.
func (proc *Process) Entry() directory.Entry {
	place := directory.Place{Host: proc.Host, CPUs: runtime.NumCPU()}
	if cpus := sysproc.AllowedCPUs(); cpus != nil {
		place.FirstCPU = cpus[0]
	}
	if _, sharer := proc.sharer(); sharer != nil {
		place.Neighbourhood = sharer.Neighbourhood()
	}
	return directory.Entry{Place: place, Address: proc.address}
}

// HostOf returns the first rank on a rank's host. Like SharesHost and Neighbourhood it works only in a rank, is cheap
// enough to ask of every rank, and gives each the same answer.
func (proc *Process) HostOf(rank btl.PeerID) btl.PeerID { return proc.directory.Host(rank) }

// SharesHost reports whether a rank is on the host of this one.
func (proc *Process) SharesHost(rank btl.PeerID) bool {
	return proc.HostOf(rank) == proc.HostOf(proc.Self)
}

// Neighbourhood returns the first of the ranks that can map a rank's memory, itself included.
func (proc *Process) Neighbourhood(rank btl.PeerID) btl.PeerID {
	return proc.directory.Neighbourhood(rank)
}

// RanksPerCPU returns how many ranks take turns on each CPU, rounded up. A rank's own CPU set does not tell, because
// a rank that its launcher has bound sees one CPU but may have it to itself. A worker counts itself among the ranks.
func (proc *Process) RanksPerCPU() int {
	switch {
	case proc.InProcess:
		return 2 // goroutines take turns on the Ps, whatever the CPUs
	case !proc.isRank(proc.Self):
		return 1 + proc.LocalRanks/runtime.NumCPU()
	case proc.directory == nil, proc.LocalRanks <= runtime.NumCPU():
		return 1
	}
	return proc.directory.RanksPerCPU(proc.Self)
}

// Crowded reports whether this rank or worker has to take turns on its CPU with ranks that are processes.
func (proc *Process) Crowded() bool { return !proc.InProcess && proc.RanksPerCPU() > 1 }

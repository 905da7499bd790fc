package agent

import (
	"slices"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot"
)

// rank returns nil for a number that is not on this host.
func (a *agent) rank(number int) *rank {
	if i := slices.IndexFunc(a.ranks, func(r *rank) bool { return r.number == number }); i >= 0 {
		return a.ranks[i]
	}
	return nil
}

// probe asks a process whether it is alive. If it is not, the report of its end is the answer.
func (a *agent) probe(m proto.Probe) {
	if r := a.rank(m.Rank); r != nil && r.conn != nil {
		r.conn.Send(m.Probe)
	} else if s := a.worker.session; m.Rank == proto.Worker && s != nil {
		s.Ping(func() { a.gorun.Send(boot.Alive(m.Probe)) })
	}
}

func (a *agent) evict(r *rank) {
	r.kill()
	r.conn.Close() // which ends a program that its wrapper has put into another process group
}

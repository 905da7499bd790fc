package offload_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// newJobRig returns a rig whose client has admitted the job, and whose worker has met neither initiator.
func newJobRig(t *testing.T) *rig {
	r := newBareRig(t, settings.Values{})
	r.must(wire.Command{Type: wire.JobAdmit})
	return r
}

func (p *process) introduce() { p.sendRaw(tags.WorkerCommand, wire.Introduce(p.Address())) }

func TestAJobsRanksNeedNoQueue(t *testing.T) {
	r := newJobRig(t)
	l := r.newLog(8, true, true)
	r.a.introduce()
	r.a.send(l.append("abc"))
	assert.Empty(t, r.a.flush())
	assert.Zero(t, r.worker.Held()["queues"])

	outsider := newProcess(t, workerID+1, r.client.Settings, r.worker.Roster().For(0))
	outsider.introduce()
	outsider.send(l.append("def"))
	assert.Equal(t, []error{wire.ErrNotAdmitted, wire.ErrNotAdmitted}, outsider.flush(), "the append and the flush")
	assert.Equal(t, "abc", l.String())
}

func TestARankIsExpelledWhetherTheWorkerHasMetItOrNot(t *testing.T) {
	r := newJobRig(t)
	l := r.newLog(8, true, true)
	r.a.introduce()
	r.a.sync()
	for _, p := range []*process{r.a, r.b} {
		r.must(wire.Command{Type: wire.RankExpel, ID: uint64(p.Self)})
		r.must(wire.Command{Type: wire.JobAdmit})
		p.introduce()
		p.send(l.append("abc"))
		assert.Equal(t, []error{wire.ErrNotAdmitted, wire.ErrNotAdmitted}, p.flush(), "the append and the flush")
	}
	assert.Zero(t, l.len())
	assert.ErrorIs(t, r.start(wire.Command{Type: wire.RankExpel, ID: workerID}).status(), btl.ErrRange)
}

func TestAnOriginThatDiesUnmetLosesTheTail(t *testing.T) {
	r := newJobRig(t)
	l, tail := r.newSharedLog(8)
	require.True(t, tail.TryLock(r.b.Self))
	r.b.die()
	r.a.introduce()
	r.a.send(l.append("abc"))
	r.a.sync()
	assert.Zero(t, l.len())
	r.must(wire.Command{Type: wire.RankExpel, ID: uint64(r.b.Self)})
	assert.Empty(t, r.a.flush())
	assert.Equal(t, "abc", l.String())
}

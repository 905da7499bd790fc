package boot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/gorun-hpc/mpi/internal/bml/directory"
	"github.com/gorun-hpc/mpi/internal/boot/audit"
	"github.com/gorun-hpc/mpi/internal/boot/stacks"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// InProcessHost is the one host of a job whose ranks share a process.
const InProcessHost = "localhost"

// A Group stands in for the launcher when all ranks are goroutines of one process.
type Group struct {
	members []*member
	// exchanged closes when every address is in, broken when the first rank fails,
	// and finished when every rank has finished or failed.
	exchanged, broken, finished chan struct{}

	mu                  sync.Mutex
	entries             []directory.Entry
	directory           *directory.Directory
	missing, unfinished int
	failure             error
	judge               audit.Judge
	// onFailure, if not nil, sees each failure before any rank does.
	onFailure func(rank int, cause error)
}

// A member is one rank's Launcher. Group.mu guards its flags.
type member struct {
	watchers
	group           *Group
	job             Job
	verdicts        verdicts
	published, done bool
	// leaving says that Finish has returned, and announced that the others have been told of the rank's end.
	leaving, announced bool
}

// InProcess returns a job of n ranks on one host. workerOf, which may be nil, gives each rank's Job.Worker.
func InProcess(n int, secret [32]byte, workerOf func(rank int) []byte) *Group {
	g := &Group{
		exchanged: make(chan struct{}), broken: make(chan struct{}), finished: make(chan struct{}),
		entries: make([]directory.Entry, n), missing: n, unfinished: n, judge: audit.Judge{Reports: n, Warn: PrintWarning},
	}
	for rank := range n {
		g.members = append(g.members, &member{group: g, verdicts: newVerdicts(), job: Job{
			Rank: rank, Size: n, LocalRank: rank, LocalSize: n,
			Host: InProcessHost, Secret: secret, InProcess: true,
		}})
		if workerOf != nil {
			g.members[rank].job.Worker = workerOf(rank)
		}
	}
	return g
}

// alone returns the launcher of a process that nobody launched.
func alone() Launcher {
	m := InProcess(1, NewSecret(), nil).members[0]
	m.job.InProcess = false
	return m
}

// NewSecret returns a random secret for one job.
func NewSecret() (secret [32]byte) {
	rand.Read(secret[:])
	return secret
}

// Launcher returns the given rank's line to the group.
func (g *Group) Launcher(rank int) Launcher { return g.members[rank] }

// OnFailure has f called for each rank that fails or is evicted, before another can hear of it.
// It precedes the start of the ranks. f must not call the group.
func (g *Group) OnFailure(f func(rank int, cause error)) { g.onFailure = f }

// OnWarning has f called with the audit's warnings, in place of printing them. It precedes the start of the ranks. f must not
// call the group.
func (g *Group) OnWarning(f func(text string)) { g.judge.Warn = f }

// Own gives the calling goroutine, and those that it starts, to a rank, whose description then has their stacks.
func (g *Group) Own(ctx context.Context, rank int) context.Context {
	return stacks.Own(ctx, g.owner(rank))
}

func (g *Group) owner(rank int) string { return fmt.Sprintf("%d of job %p", rank, g) }

// Fail marks a rank as failed: exchanges return an error that names it, Finish
// stops waiting for it, and the other ranks' observers hear of it before Fail
// returns. It does nothing to a rank that has called Finish or failed before.
func (g *Group) Fail(rank int, cause error) {
	g.mu.Lock()
	m := g.members[rank]
	first := !m.done
	if first {
		m.markFailed(cause)
	}
	g.mu.Unlock()
	if first {
		m.announce(cause)
	}
}

// markFailed needs Group.mu held.
func (m *member) markFailed(cause error) {
	g := m.group
	if g.failure == nil {
		g.failure = &RankError{Rank: m.job.Rank, Cause: cause}
		close(g.broken)
	}
	if g.onFailure != nil {
		g.onFailure(m.job.Rank, cause)
	}
	m.announced = true
	m.markDone()
}

func (m *member) announce(cause error) {
	for _, other := range m.group.members {
		if other != m {
			other.rankFailed(m.job.Rank, cause)
		}
	}
}

// Lost evicts the peer, which is a rank, unless one of the two has ended.
func (m *member) Lost(peer int, cause error) {
	g := m.group
	g.mu.Lock()
	defer g.mu.Unlock()
	// The caller holds its rank's lock, which its observer takes.
	switch lost := g.members[peer]; {
	case m.announced || lost.announced || m.done && lost.done:
	case lost.leaving:
		lost.announced = true
		go lost.announce(errors.New("it has left the job"))
	default:
		cause = fmt.Errorf("the link from rank %d to rank %d broke: %w; rank %[2]d was evicted", m.job.Rank, peer, cause)
		lost.markFailed(cause)
		go func() {
			lost.rankFailed(peer, cause)
			lost.announce(cause)
		}()
	}
}

// Describe says what every rank is waiting for.
func (g *Group) Describe() string {
	waits := make([]string, len(g.members))
	for rank, m := range g.members {
		waits[rank] = m.waits()
	}
	var b strings.Builder
	goroutines := stacks.Take()
	for rank := range g.members {
		b.WriteString(Section(fmt.Sprintf("rank %d", rank), withStacks(waits[rank], goroutines.Of(g.owner(rank)), len(g.members))))
	}
	return b.String()
}

func (m *member) Job() Job { return m.job }

func (m *member) Exchange(ctx context.Context, entry directory.Entry) (*directory.Directory, error) {
	if err := m.publish(entry); err != nil {
		return nil, err
	}
	defer m.waitIn(WaitingForRanks)()
	g := m.group
	select {
	case <-g.exchanged:
	case <-g.broken:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.missing > 0 {
		return nil, g.failure
	}
	return g.directory, nil
}

func (m *member) publish(entry directory.Entry) error {
	g := m.group
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.failure != nil:
		return g.failure
	case m.published:
		return errExchangedTwice
	}
	m.published = true
	g.entries[m.job.Rank] = entry
	g.missing--
	if g.missing == 0 {
		g.directory, g.entries = directory.NewTable(g.entries).Directory(), nil
		close(g.exchanged)
	}
	return nil
}

func (m *member) Finish(ctx context.Context) error {
	m.group.mu.Lock()
	m.markDone()
	m.group.mu.Unlock()
	defer m.waitIn(waitingToFinish)()
	err := await(ctx, m.group.finished)
	m.group.mu.Lock()
	defer m.group.mu.Unlock()
	m.leaving = true
	return err
}

// markDone needs Group.mu held.
func (m *member) markDone() {
	if m.done {
		return
	}
	m.done = true
	if m.group.judge.Dismiss() {
		m.group.pronounce(audit.Verdict{})
	}
	m.group.unfinished--
	if m.group.unfinished == 0 {
		close(m.group.finished)
	}
}

func (m *member) Abort(f Failure) { m.group.Fail(m.job.Rank, errors.New(f.Reason)) }

// Close fails a rank that has not finished, as the end of its process would.
func (m *member) Close(*trace.Stats) error {
	m.group.Fail(m.job.Rank, errors.New("left without finishing"))
	return nil
}

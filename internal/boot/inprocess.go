package boot

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gorun-hpc/mpi/internal/stats"
)

// InProcessHost is the one host of a job whose ranks share a process.
const InProcessHost = "localhost"

// A Group stands in for the launcher when all ranks are goroutines of one process.
type Group struct {
	members []*member
	// exchanged closes when every card is in, broken when the first rank fails,
	// and finished when every rank has finished or failed.
	exchanged, broken, finished chan struct{}

	mu                  sync.Mutex
	cards               [][]byte
	missing, unfinished int
	failure             error
}

// A member is one rank's Launcher. Group.mu guards published and done.
type member struct {
	watchers
	group           *Group
	job             Job
	published, done bool
}

// InProcess returns a job of n ranks on one host. The worker's card may be nil.
func InProcess(n int, secret [32]byte, worker []byte) *Group {
	g := &Group{
		exchanged: make(chan struct{}), broken: make(chan struct{}), finished: make(chan struct{}),
		cards: make([][]byte, n), missing: n, unfinished: n,
	}
	for rank := range n {
		g.members = append(g.members, &member{group: g, job: Job{
			Rank: rank, Size: n, LocalRank: rank, LocalSize: n,
			Host: InProcessHost, Secret: secret, Worker: worker, InProcess: true,
		}})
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

// Fail marks a rank as failed: exchanges return an error that names it, Finish
// stops waiting for it, and the other ranks' observers hear of it before Fail
// returns. It does nothing to a rank that has called Finish or failed before.
func (g *Group) Fail(rank int, cause error) {
	g.mu.Lock()
	m := g.members[rank]
	if m.done {
		g.mu.Unlock()
		return
	}
	if g.failure == nil {
		g.failure = &RankError{Rank: rank, Cause: cause}
		close(g.broken)
	}
	m.markDone()
	g.mu.Unlock()

	for _, other := range g.members {
		if other != m {
			other.rankFailed(rank, cause)
		}
	}
}

// Describe says what every rank is waiting for.
func (g *Group) Describe() string {
	var b strings.Builder
	for rank, m := range g.members {
		b.WriteString(Section(fmt.Sprintf("rank %d", rank), m.describe()))
	}
	return b.String()
}

func (m *member) Job() Job { return m.job }

func (m *member) Exchange(ctx context.Context, card []byte) ([][]byte, error) {
	if err := m.publish(card); err != nil {
		return nil, err
	}
	defer m.waitIn(waitingForCards)()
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
	return slices.Clone(g.cards), nil
}

func (m *member) publish(card []byte) error {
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
	g.cards[m.job.Rank] = slices.Clone(card)
	if g.missing--; g.missing == 0 {
		close(g.exchanged)
	}
	return nil
}

func (m *member) Finish(ctx context.Context) error {
	m.group.mu.Lock()
	m.markDone()
	m.group.mu.Unlock()
	defer m.waitIn(waitingToFinish)()
	return await(ctx, m.group.finished)
}

// markDone needs Group.mu held.
func (m *member) markDone() {
	if m.done {
		return
	}
	m.done = true
	if m.group.unfinished--; m.group.unfinished == 0 {
		close(m.group.finished)
	}
}

func (m *member) Abort(f Failure) { m.group.Fail(m.job.Rank, errors.New(f.Reason)) }

// Close fails a rank that has not finished, as the end of its process would.
func (m *member) Close(*stats.Report) error {
	m.group.Fail(m.job.Rank, errors.New("left without finishing"))
	return nil
}

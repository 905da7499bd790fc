package boot

import (
	"context"
	"fmt"
	"os"

	"github.com/gorun-hpc/mpi/internal/boot/audit"
)

// PrintWarning prints a warning where no launcher does.
func PrintWarning(text string) { fmt.Fprintln(os.Stderr, "mpi: warning:", text) }

// verdicts holds those that a rank has yet to read.
type verdicts chan audit.Verdict

// newVerdicts has room for a round's verdict, and for the one that dismisses the audit. No other can come before the rank
// has read the first.
func newVerdicts() verdicts { return make(verdicts, 2) }

func (v verdicts) await(ctx context.Context) (audit.Verdict, error) {
	select {
	case verdict := <-v:
		return verdict, nil
	case <-ctx.Done():
		return audit.Verdict{}, context.Cause(ctx)
	}
}

func (c *gorunClient) Audit(ctx context.Context, r audit.Report) (audit.Verdict, error) {
	defer c.waitIn(waitingToFinish)()
	c.conn.Send(r)
	return c.verdicts.await(ctx)
}

func (m *member) Audit(ctx context.Context, r audit.Report) (audit.Verdict, error) {
	defer m.waitIn(waitingToFinish)()
	g := m.group
	g.mu.Lock()
	if v, ok := g.judge.Hear(r); ok {
		g.pronounce(v)
	}
	g.mu.Unlock()
	return m.verdicts.await(ctx)
}

// pronounce needs mu held.
func (g *Group) pronounce(v audit.Verdict) {
	for _, m := range g.members {
		m.verdicts <- v
	}
}

// Audit serves a job of one rank. Larger ones hold their audit among themselves.
func (l *storeLauncher) Audit(_ context.Context, r audit.Report) (audit.Verdict, error) {
	v, _ := (&audit.Judge{Reports: 1, Warn: PrintWarning}).Hear(r)
	return v, nil
}

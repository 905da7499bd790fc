package rank

import (
	"context"
	"errors"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/boot/audit"
)

// A DisagreementError is the audit's finding that the members of a communicator have not made the same collective calls.
// Every rank gets it, and it has been printed once.
type DisagreementError struct {
	text string
	// follows says that another rank has made fewer calls than this one, perhaps because of an error of its own.
	follows bool
}

func (e *DisagreementError) Error() string { return e.text }

// A Wait is a call that sleeps until any of several requests has finished.
type Wait interface {
	// Redeem has them all count as waited for. The lock is held.
	Redeem()
}

// BeginWait has a Wait redeemed if another goroutine closes the world before EndWait, since its caller may not run again
// before the audit.
func (r *Rank) BeginWait(w Wait) { r.waits[w] = struct{}{} }

// EndWait undoes BeginWait.
func (r *Rank) EndWait(w Wait) { delete(r.waits, w) }

// Finish closes the rank's communicators, so that no other rank waits for it in vain. It serves its windows until
// every rank has called it, and then closes this one, even if the wait failed. It takes the lock.
func (r *Rank) Finish(ctx context.Context) error {
	if r.closing.Swap(true) {
		return btl.ErrClosed
	}
	r.Engine.Lock()
	r.Engine.Release()
	r.Messages.Finish()
	for w := range r.waits {
		w.Redeem()
	}
	for c := range r.comms {
		c.Free()
	}
	for res := range r.resources {
		res.Finish()
	}
	r.Engine.Unlock()
	end := r.beginUnlocked("Close")
	verdict, err := r.audit(ctx)
	if err == nil || r.neighbours == nil { // gorun is told that the rank has finished, even if it does not wait
		err = r.launcher.Finish(ctx)
	}
	end()
	if verdict.Disagreement != "" {
		r.Engine.Lock()
		disagreement := &DisagreementError{verdict.Disagreement, !r.ledger.madeFewest(verdict)}
		r.Engine.Unlock()
		if r.gorun != nil && disagreement.follows {
			r.gorun.ReportTrouble(boot.PeerError)
		}
		err = errors.Join(err, disagreement)
	}
	return errors.Join(err, r.shutDown())
}

// maxAuditPause bounds the pause between two rounds of an audit that waits for messages in flight.
const maxAuditPause = 100 * time.Millisecond

// audit takes part in the job's audit, and returns its last verdict. It takes the lock.
func (r *Rank) audit(ctx context.Context) (v audit.Verdict, err error) {
	round := r.launcher.Audit
	if r.neighbours != nil {
		round = r.neighbours.audit
	}
	for pause := time.Duration(0); ; pause = min(2*pause+time.Millisecond, maxAuditPause) {
		r.Engine.Lock()
		report := r.ledger.report(r.Messages, v)
		report.Void = len(r.losses.failed) > 0 || r.Process.Lost(r.Process.Self) != nil || ctx.Err() != nil
		r.Engine.Unlock()
		if v, err = round(ctx, report); !v.Again {
			return v, err
		}
		if !v.Examine {
			time.Sleep(pause)
		}
	}
}

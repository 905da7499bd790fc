package bml

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
)

// witnessName is the transport that the witness uses.
const witnessName = "tcp"

// A witness is the process's optional.Witness. It connects to a peer only when asked about it.
type witness struct {
	proc *Process
	*Transport
	// standby says that the job may not use the transport, which is therefore not among the process's own.
	standby   bool
	inquiries map[btl.PeerID]*inquiry
}

// An inquiry is a connection that has carried a question, in either direction.
type inquiry struct {
	link            *link.Link
	asked, answered bool
	// err is why the connection ended, and ended is when.
	err   error
	ended time.Time
}

// openWitness gives a witness to the transports that want one. Without it they still work, so an error is only a warning.
func (proc *Process) openWitness() {
	var users []optional.WitnessUser
	for _, t := range proc.transports {
		if user, ok := t.Module.Module.(optional.WitnessUser); ok {
			users = append(users, user)
		}
	}
	if len(users) == 0 {
		return
	}
	w := &witness{proc: proc, inquiries: map[btl.PeerID]*inquiry{}}
	if i := slices.IndexFunc(proc.transports, func(t *Transport) bool { return t.Name == witnessName }); i >= 0 {
		w.Transport = proc.transports[i]
	} else if err := w.openStandby(); err != nil {
		proc.warn(fmt.Sprintf("a cut link may go unnoticed: open transport %s: %v", witnessName, err))
		return
	}
	w.router.Handle(tags.Question, w.questioned)
	w.router.Handle(tags.Answer, w.answered)
	proc.witness = w
	for _, user := range users {
		user.UseWitness(w)
	}
}

func (w *witness) openStandby() (err error) {
	factories := btl.Factories()
	i := slices.IndexFunc(factories, func(f btl.Factory) bool { return f.Name == witnessName })
	w.standby = true
	w.Transport, err = w.proc.open(choice{Factory: factories[i]})
	return err
}

// Ask implements optional.Witness.
func (w *witness) Ask(peer btl.PeerID, alive time.Time) (optional.Testimony, error) {
	q := w.inquiry(peer)
	if q.err != nil && q.ended.After(alive) && w.proves(peer, q.err) {
		return optional.OutOfReach, q.err
	}
	if !q.asked {
		q.asked = w.send(q, peer, tags.Question)
	}
	switch {
	case q.answered:
		q.answered = false
		return optional.Runs, nil
	case q.err != nil || !q.asked:
		return optional.OutOfReach, nil
	}
	return optional.Unanswered, nil
}

// proves reports whether the end of an inquiry is grounds to give a peer up. The job may not need TCP, so a connection
// that was never made says nothing of the peer. Even a refusal may be a firewall's, and counts only if nobody else
// would tell of a death.
func (w *witness) proves(peer btl.PeerID, cause error) bool {
	never, ok := errors.AsType[*optional.NoConnection](cause)
	told := w.proc.Supervised && w.proc.isRank(peer)
	return !ok || never.Refused && !told
}

func (w *witness) inquiry(peer btl.PeerID) *inquiry {
	if w.inquiries[peer] == nil {
		w.inquiries[peer] = new(inquiry)
	}
	return w.inquiries[peer]
}

// send reports false if there is no way to the peer.
func (w *witness) send(q *inquiry, peer btl.PeerID, tag btl.Tag) bool {
	if q.err != nil {
		return false
	}
	if q.link == nil {
		// A peer that has called is reached even if its address is unknown.
		ep, err := w.Connect(w.peer(peer))
		if err != nil {
			return false
		}
		w.proc.activate(w.Transport)
		q.link = link.SetOf(w.Module).To(peer, ep)
	}
	q.link.Send(tag, nil)
	return true
}

func (w *witness) peer(id btl.PeerID) btl.Peer {
	if peer, ok := w.proc.lookup(id, witnessName); ok {
		return peer
	}
	a, _ := parseAddress(w.proc.AddressOf(id))
	return btl.Peer{ID: id, Host: a.Host, Address: a.Witness}
}

func (w *witness) questioned(from btl.PeerID, _ []byte) error {
	w.send(w.inquiry(from), from, tags.Answer)
	return nil
}

func (w *witness) answered(from btl.PeerID, _ []byte) error {
	q := w.inquiry(from)
	q.asked, q.answered = false, true
	return nil
}

// absorbs takes in a transport's loss of a peer, if that has only ended an inquiry. The peer's own transport may run
// over another network, and may still have messages to deliver, so the verdict is left to it.
func (w *witness) absorbs(t *Transport, peer btl.PeerID, cause error) bool {
	if w == nil || t != w.Transport || peer == w.proc.Self {
		return false
	}
	p := w.proc.peers[peer]
	carries := p != nil && p.Transport == t
	if carries || w.inquiries[peer] == nil && !w.standby {
		return false
	}
	if q := w.inquiry(peer); q.err == nil {
		q.err, q.ended = cause, time.Now()
	}
	return true
}

package rdmo

import (
	"fmt"
	"math"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/offload/worker"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// A part makes a region one of a resident window: memory of the worker's own. No transport knows it, so only requests
// reach it, and they do so one at a time.
type part struct {
	// site has the lock that the application takes.
	site *rma.Site
	// claim is its share of the quota.
	claim int
	// holder is the session that is between two requests of one call. The waiters' requests must not see half of that.
	holder  *session
	waiters waitList
}

func (p *plugin) allocate(c *client, cmd *wire.Command) (*region, error) {
	size := int(min(cmd.Length, math.MaxInt))
	claim := max(size, int(min(cmd.Claim, math.MaxInt)))
	if err := p.Quota.Take(claim); err != nil {
		return nil, err
	}
	var bytes []byte
	if size > 0 {
		var err error
		if bytes, err = shm.Private(size); err != nil {
			p.Quota.Return(claim)
			return nil, err
		}
	}
	r := &region{Memory: *worker.Scratch(bytes), client: c, part: &part{site: p.Sync.Open(), claim: claim}}
	r.handle = p.regions.Add(r)
	c.regions++
	return r, nil
}

// free ends a part whose region has been removed.
func (p *plugin) free(r *region) {
	r.part.site.Close()
	if holder := r.part.holder; holder != nil {
		holder.letGo()
		holder.resume()
	}
	if r.Size > 0 {
		shm.Unmap(r.Mapped)
	}
	p.Quota.Return(r.part.claim)
}

// enterPart reports whether the session may execute a request on a part now. If not, it is resumed later.
func (s *session) enterPart(t *part, req *wire.Request) bool {
	switch {
	case t.holder != nil && t.holder != s:
		t.waiters.add(s)
	case req.Flags&wire.WantResult != 0 && !s.peer.Idle():
		s.p.awaitLink(s)
	default:
		if req.Flags&wire.More != 0 && s.holding != t {
			s.letGo()
			t.holder, s.holding = s, t
		}
		return true
	}
	return false
}

func (s *session) letGo() {
	if t := s.holding; t != nil {
		t.holder, s.holding = nil, nil
		t.waiters.resume(t.waiters.Len())
	}
}

// awaitLink has a session resumed once the transport has taken the earlier replies to its initiator. So the worker keeps
// at most one request's results for an initiator that is slow to take them.
func (p *plugin) awaitLink(s *session) {
	w := p.congested[s.peer]
	if w == nil {
		w = new(waitList)
		p.congested[s.peer] = w
	}
	w.add(s)
}

func (p *plugin) linksMoved() {
	if len(p.congested) == 0 {
		return
	}
	p.enter()
	defer p.leave()
	for peer, w := range p.congested {
		if w.Len()+w.turns.Len() == 0 {
			delete(p.congested, peer)
		} else if peer.Idle() {
			w.resume(w.Len())
		}
	}
}

// accessPart executes any request that is only for a part.
func (s *session) accessPart(c *client, req *wire.Request, arrival uint64) (done bool, err error) {
	r, err := s.p.region(c, req.Tail.DataKey, arrival)
	switch {
	case err != nil:
		return true, err
	case r.part == nil:
		return true, fmt.Errorf("%w: the region is not resident", wire.ErrUnknownOperation)
	case !s.enterPart(r.part, req):
		return false, nil
	case req.Op == wire.PartUpdate:
		return true, s.update(r.Mapped, req)
	case req.Op == wire.PartSwap:
		return true, s.compareSwap(r.Mapped, req)
	case req.Op == wire.PartGather:
		return true, s.gather(r.Mapped, req)
	}
	return true, s.call(r, req)
}

// results returns room for the results of the request being executed, or nil if it wants none.
func (s *session) results(req *wire.Request, n int) ([]byte, error) {
	switch p := s.p; {
	case req.Flags&wire.WantResult == 0:
		return nil, nil
	case n > s.peer.MaxMessage()-wire.ReplySize:
		return nil, fmt.Errorf("%w: results of %d bytes", btl.ErrProtocol, n)
	case n > cap(p.results):
		p.results = make([]byte, n)
	default:
		p.results = p.results[:n]
	}
	return s.p.results, nil
}

// answerPart sends the replies to a request for a part. After an error other than a panic, the results are empty.
func (s *session) answerPart(req *wire.Request, err error) {
	if err != nil {
		text := err.Error()
		failure := wire.Reply{Kind: wire.Failed, ID: uint64(req.Number), Status: wire.StatusOf(err)}
		if p, ok := err.(*panicked); ok { //nolint:errorlint // it is never wrapped
			failure.Stored = p.Index
		}
		failure.Data = []byte(text[:min(len(text), s.peer.MaxMessage()-wire.ReplySize)])
		s.reply(failure)
	}
	if req.Flags&wire.WantResult != 0 {
		s.reply(wire.Reply{Kind: wire.Result, Data: s.p.results})
	}
	s.p.results = s.p.results[:0]
}

package rdmo

import (
	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/slab"
	"github.com/gorun-hpc/mpi/internal/tags"
)

type sessionKey struct {
	client    uint64
	initiator btl.PeerID
	stream    uint32
}

// A session is one ordered sequence of requests. It exists only while it has something to remember.
type session struct {
	p *plugin
	sessionKey
	peer *bml.Peer

	// queue holds the request that cannot go on yet, and those behind it.
	queue  slab.Queue[*slab.Buffer]
	listed bool
	// waitingFor is the log on whose list of waiters the session stands.
	waitingFor *log
	// outstanding counts the operations that have started and not yet taken effect.
	outstanding int

	stored, dropped int
	// full is the region in which an append did not fit, while the later ones are being dropped.
	full *region
}

// maxQueued bounds the requests that a session holds. Streams stay far below it by their credits.
const maxQueued = 1 << 16

func (p *plugin) handleRequest(from btl.PeerID, msg []byte) error {
	var req wire.Request
	err := req.Parse(msg)
	s := p.session(sessionKey{req.Client, from, req.Stream})
	p.running = true
	switch {
	case s.peer.Err() != nil:
	case err != nil:
		s.refuse(req.Op, err)
	case s.queue.Len() >= maxQueued:
		s.refuse(req.Op, wire.ErrBusy)
	case s.queue.Len() > 0 || !s.execute(&req, false):
		s.queue.Push(slab.Clone(msg))
	}
	s.retire()
	p.running = false
	p.run()
	return nil
}

func (p *plugin) session(key sessionKey) *session {
	s := p.sessions[key]
	if s == nil {
		s = p.sessionPool.Get()
		s.p, s.sessionKey, s.peer = p, key, p.Node.Peer(key.initiator)
		p.sessions[key] = s
	}
	return s
}

// retire forgets a session that holds nothing.
func (s *session) retire() {
	if s.queue.Len() == 0 && s.outstanding == 0 && s.stored == 0 && s.dropped == 0 && s.full == nil && !s.listed && s.waitingFor == nil {
		delete(s.p.sessions, s.sessionKey)
		s.p.sessionPool.Put(s)
	}
}

// resume has the session's queue looked at by the next run.
func (s *session) resume() {
	if !s.listed {
		s.listed = true
		s.p.resumable.Push(s)
	}
}

func (s *session) drain() {
	s.listed = false
	for s.queue.Len() > 0 {
		var req wire.Request
		_ = req.Parse((*s.queue.Front()).Bytes) // it was checked on arrival
		if !s.execute(&req, true) {
			return
		}
		s.queue.Pop().Free()
	}
	if s.peer.Err() != nil {
		s.stored, s.dropped, s.full = 0, 0, nil
	}
	s.retire()
}

// abandon drops what a lost initiator had queued.
func (s *session) abandon() {
	for s.queue.Len() > 0 {
		s.queue.Pop().Free()
	}
	if s.waitingFor != nil {
		s.waitingFor.release(s)
	}
	s.resume()
}

// finish ends one outstanding operation.
func (s *session) finish(op wire.Op, err error) {
	if err != nil {
		s.refuse(op, err)
	}
	s.outstanding--
	s.resume()
}

// execute carries out a request, or reports false, having changed nothing, if it has to wait.
func (s *session) execute(req *wire.Request, queued bool) bool {
	if s.outstanding > 0 && (req.Flags&wire.Fence != 0 || req.Op == wire.Flush) {
		return false
	}
	if req.Flags&wire.Resume != 0 {
		s.full = nil
	}
	c, err := s.admit()
	done := true
	switch {
	case err != nil:
	case req.Op == wire.Scatter:
		done, err = s.scatter(c, req, queued)
	case req.Op == wire.PackedScatter:
		done, err = s.packedScatter(c, req, queued)
	case req.Op != wire.Flush:
		done, err = s.append(c, req, queued)
	}
	if !done {
		return false
	}
	if err != nil {
		s.refuse(req.Op, err)
	}
	switch req.Op {
	case wire.Flush:
		s.flush(c, req.Count)
	case wire.LargeAppend:
		s.discardLarge(req.Count)
	}
	if req.Flags&wire.WantCredit != 0 {
		s.reply(wire.Reply{Kind: wire.Credit})
	}
	return true
}

func (s *session) admit() (*client, error) {
	switch c := s.p.clients[s.client]; {
	case c == nil:
		return nil, wire.ErrUnknownClient
	case c.lost != nil:
		return nil, c.lost
	case c.admitted[s.initiator] == 0:
		return nil, wire.ErrNotAdmitted
	default:
		return c, nil
	}
}

// flush is answered even for a client that is refused, so that no initiator waits for ever.
func (s *session) flush(c *client, id uint64) {
	s.count("flush", 1, 0)
	reply := wire.Reply{Kind: wire.StreamFlushed, ID: id, Stored: s.stored, Dropped: s.dropped}
	s.stored, s.dropped = 0, 0
	if s.stream == 0 {
		// An upstream host may write its tails after a flush; this library's hosts rewind them by command.
		reply.Kind = wire.Flushed
		for _, l := range s.p.logs {
			if l.pointer.client == c {
				l.evict()
			}
		}
	}
	s.reply(reply)
}

func (s *session) refuse(op wire.Op, err error) {
	s.reply(wire.Reply{Kind: wire.Refused, ID: uint64(op), Status: wire.StatusOf(err)})
}

func (s *session) reply(r wire.Reply) {
	r.Stream = s.stream
	r.Put(s.peer.Begin(r.Size()))
	s.peer.End(tags.RDMOReply)
	s.p.Node.Push()
}

func (s *session) count(op string, ops, bytes int) {
	s.p.Executed.Counter(s.peer.TransportName(), op, "").Add(ops, bytes)
}

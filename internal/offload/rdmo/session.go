package rdmo

import (
	"fmt"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/trace"
	"github.com/gorun-hpc/mpi/pml"
)

type sessionKey struct {
	client    uint64
	initiator btl.PeerID
	stream    uint32
}

// A session is one ordered sequence of an initiator's requests. It exists only while it has state to keep.
type session struct {
	p *plugin
	sessionKey
	peer *bml.Peer

	backlog
	resumable bool
	// waitingIn is the list of waiters on which the session stands, and owned the log that it has claimed.
	waitingIn *waitList
	owned     *log
	// holding is the part that the session keeps others off.
	holding *part
	// wantsRoom says that the first request waits for a rewind, and toldNoRoom that the initiator has been told so.
	wantsRoom, toldNoRoom bool
	// outstanding counts the operations that have started and not yet taken effect.
	outstanding int

	// stored and dropped count the appends since the last flush, and full says that further ones are dropped. They
	// matter only while counted, the region that the appends went to, is registered.
	stored, dropped int
	full            bool
	counted         *region
}

// A request is what an initiator has sent.
type request struct {
	wire.Request
	// record is that of a large append, until a log receives it.
	record *pml.Incoming
}

func (r *request) parse(msg []byte) error {
	switch err := r.Parse(msg); {
	case err != nil:
		return err
	case r.record == nil && r.Op == wire.LargeAppend:
		return fmt.Errorf("%w: a large append without a record", btl.ErrProtocol)
	case r.record != nil && (r.Op != wire.LargeAppend || len(r.Payload) > 0 || r.record.Size() == 0):
		return fmt.Errorf("%w: a rendezvous that is no large append", btl.ErrProtocol)
	}
	return nil
}

// handBack drops a request that its initiator will send again.
func (r *request) handBack() {
	if r.record != nil {
		r.record.Decline()
	}
}

// discard ends the initiator's wait for a record that will not be stored. It learns why from its next flush.
func (r *request) discard() {
	if r.record != nil {
		r.record.Close()
	}
}

func (p *plugin) handleRequest(from btl.PeerID, msg []byte) error {
	p.take(from, msg, nil)
	return nil
}

func (p *plugin) handleLarge(record *pml.Incoming, header []byte) error {
	p.take(record.From(), header, record)
	return nil
}

func (p *plugin) take(from btl.PeerID, msg []byte, record *pml.Incoming) {
	p.enter()
	defer p.leave()
	p.clock++
	req := request{record: record}
	err := req.parse(msg)
	if err == nil && req.Op == wire.TailMoved {
		p.tailMoved(&req.Request)
		return
	}
	s := p.session(sessionKey{req.Client, from, req.Stream})
	if s.handback == invited && req.Flags&wire.Again != 0 {
		s.handback = accepting
	}
	switch {
	case s.peer.Err() != nil:
		req.discard()
	case err != nil:
		s.conclude(&req, err)
	case s.handback != accepting && req.Flags&wire.Numbered != 0:
		req.handBack()
	case s.queue.Len() > 0 || !s.execute(&req, p.clock):
		s.postpone(&req, msg)
	}
	s.freeIfEmpty()
}

func (p *plugin) session(key sessionKey) *session {
	s := p.sessions[key]
	if s == nil {
		s = p.sessionPool.Get()
		s.p, s.sessionKey, s.peer = p, key, p.Process.Peer(key.initiator)
		p.sessions[key] = s
	}
	return s
}

// freeIfEmpty forgets a session that holds nothing.
func (s *session) freeIfEmpty() {
	counting := s.counted != nil && (s.stored > 0 || s.dropped > 0 || s.full) && s.peer.Err() == nil
	claims := s.waitingIn != nil || s.turnIn != nil || s.holding != nil
	if s.queue.Len() == 0 && s.outstanding == 0 && !counting && !s.resumable && !claims && s.handback == accepting {
		delete(s.p.sessions, s.sessionKey)
		s.stored, s.dropped, s.full, s.counted = 0, 0, false, nil
		s.p.sessionPool.Put(s)
	}
}

// finish ends one outstanding operation.
func (s *session) finish(op wire.Op, err error) {
	if err != nil {
		s.refuse(op, err)
	}
	s.outstanding--
	s.resume()
}

// execute carries out a request, or reports false if it has to wait.
func (s *session) execute(req *request, arrival uint64) bool {
	if s.outstanding > 0 && (req.Flags&wire.Fence != 0 || req.Op == wire.Flush) {
		s.p.launchGathered()
		return false
	}
	if r := s.p.Process.Engine.Trace; r != nil {
		defer r.Serve(trace.Event{Name: req.Op.String(), Peer: int64(s.initiator), Tag: trace.None, Bytes: int64(len(req.Payload))}).End()
	}
	if req.Flags&wire.Resume != 0 {
		s.full = false
	}
	c, err := s.admit()
	done := true
	switch {
	case err != nil, req.Op == wire.Nothing:
	case req.Op == wire.Scatter:
		done, err = s.scatter(c, &req.Request, arrival)
	case req.Op == wire.PackedScatter:
		done, err = s.packedScatter(c, &req.Request, arrival)
	case req.Op.ForPart():
		done, err = s.accessPart(c, &req.Request, arrival)
	case req.Op != wire.Flush:
		done, err = s.append(c, req, arrival)
	}
	if done {
		s.stopWaiting()
		s.conclude(req, err)
	}
	return done
}

// conclude sends the replies that a request needs, even if it has failed, so that no initiator waits for ever.
func (s *session) conclude(req *request, err error) {
	if req.Flags&wire.More == 0 {
		s.letGo()
	}
	if req.Op.ForPart() {
		s.answerPart(&req.Request, err)
	} else if err != nil {
		s.refuse(req.Op, err)
	}
	req.discard()
	if req.Op == wire.Flush && req.Payload != nil { // or else the header is incomplete
		s.flush(req.Count)
	}
	if req.Flags&wire.WantCredit != 0 {
		s.reply(wire.Reply{Kind: wire.Credit, Dropped: s.dropped})
	}
}

func (s *session) admit() (*client, error) {
	switch c := s.p.clients[s.client]; {
	case c == nil:
		return nil, wire.ErrUnknownClient
	case c.lost != nil:
		return nil, c.lost
	case !c.admits(s.initiator):
		return nil, wire.ErrNotAdmitted
	default:
		return c, nil
	}
}

func (s *session) flush(id uint64) {
	s.count("flush", 1, 0)
	reply := wire.Reply{Kind: wire.StreamFlushed, ID: id, Stored: s.stored, Dropped: s.dropped}
	s.stored, s.dropped = 0, 0
	if s.stream == 0 {
		reply.Kind = wire.Flushed
	}
	s.reply(reply)
}

func (s *session) refuse(op wire.Op, err error) {
	s.reply(wire.Reply{Kind: wire.Refused, ID: uint64(op), Status: wire.StatusOf(err)})
}

func (s *session) reply(r wire.Reply) {
	r.Client, r.Stream = s.client, s.stream
	r.Put(s.peer.Begin(r.Size()))
	s.peer.End(tags.RDMOReply)
	s.p.Process.Engine.Push()
}

func (s *session) count(op string, ops, bytes int) {
	s.p.Executed.Counter(s.peer.TransportName(), op, "").Add(ops, bytes)
}

package btltest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/link"
)

func testCaps(j *job) {
	a, b := j.pair()
	caps := a.Module.Module.Caps()
	_, registers := a.Module.Module.(btl.Registrar)
	for _, s := range []btl.Support{caps.Put, caps.Get, caps.Atomics} {
		if s != btl.Unsupported && !registers {
			j.Errorf("Caps is %+v, but the module is no Registrar", caps)
		}
	}
	if first, second := a.connect(b), a.connect(b); first != second {
		j.Error("Connect returned two endpoints for one peer")
	}
	if got := a.connect(b).Reserve(0); got == nil {
		j.Error("a new endpoint has no room for an empty message")
	}
}

func (j *job) expect(got, want [][]byte) {
	j.Helper()
	if len(got) != len(want) {
		j.Fatalf("got %d messages, want %d", len(got), len(want))
	}
	for i := range want {
		if !bytes.Equal(got[i], want[i]) {
			j.Fatalf("message %d has %d bytes that are not the %d sent", i, len(got[i]), len(want[i]))
		}
	}
}

func testOrder(j *job) {
	a, b := j.pair()
	limit := min(a.Caps().MaxMessage, 1<<20)
	sizes := []int{0, 1, 7, 8, 9, 55, 56, 57, 63, 64, 65, limit - 1, limit, 0, limit, limit}
	random := rand.New(rand.NewPCG(1, 2))
	for range 1500 {
		sizes = append(sizes, random.IntN(limit+1)>>random.IntN(12))
	}
	in, ep := b.collect(tagData), a.connect(b)
	var sent [][]byte
	for i, size := range sizes {
		sent = append(sent, pattern(i, size))
		j.send(ep, tagData, sent[i])
	}
	j.until("all messages", func() bool { return len(in[a.peer.ID]) >= len(sent) })
	j.expect(in[a.peer.ID], sent)
}

func testTags(j *job) {
	a, b := j.pair()
	var got, want []btl.Tag
	for tag := range 256 {
		b.router.Handle(btl.Tag(tag), func(btl.PeerID, []byte) error {
			got = append(got, btl.Tag(tag))
			return nil
		})
	}
	for tag := range 256 {
		want = append(want, btl.Tag(tag))
		j.send(a.connect(b), btl.Tag(tag), []byte{1})
	}
	j.until("every tag", func() bool { return len(got) >= len(want) })
	if !slices.Equal(got, want) {
		j.Fatalf("got the tags %v", got)
	}
}

// testAllAtOnce has every module connect and send to every other before any has polled.
func testAllAtOnce(j *job) {
	j.pair()
	for len(j.processes) < 5 && j.factory.Reach != btl.SameProcess {
		j.open(jobSecret)
	}
	const count = 20
	var inboxes []inbox
	var pairs [][2]*process
	for _, from := range j.processes {
		inboxes = append(inboxes, from.collect(tagData))
		for _, to := range j.processes {
			if from != to || len(j.processes) == 1 {
				pairs = append(pairs, [2]*process{from, to})
				from.connect(to)
			}
		}
	}
	message := func(p [2]*process, i int) []byte { return []byte{byte(p[0].peer.ID), byte(p[1].peer.ID), byte(i)} }
	for i := range count {
		for _, p := range pairs {
			j.send(p[0].connect(p[1]), tagData, message(p, i))
		}
	}
	for _, p := range pairs {
		in := inboxes[p[1].peer.ID]
		j.until("all messages", func() bool { return len(in[p[0].peer.ID]) >= count })
		var want [][]byte
		for i := range count {
			want = append(want, message(p, i))
		}
		j.expect(in[p[0].peer.ID], want)
	}
}

// testReplies has a handler send to a peer that its module has not connected to yet.
func testReplies(j *job) {
	a, b := j.pair()
	b.router.Handle(tagData, func(from btl.PeerID, msg []byte) error {
		if !trySend(b.connect(j.processes[from]), tagReply, msg) {
			return errors.New("no room for the only message")
		}
		return nil
	})
	in := a.collect(tagReply)
	var sent [][]byte
	for i := range 200 {
		sent = append(sent, pattern(i, i))
		j.send(a.connect(b), tagData, sent[i])
		j.until("a reply", func() bool { return len(in[b.peer.ID]) > i || len(b.lost) > 0 })
	}
	j.expect(in[b.peer.ID], sent)
}

// testBackPressure sends to a peer that does not poll until the endpoint refuses, and then lets it drain.
func testBackPressure(j *job) {
	const unbounded = 256 << 20
	a, b := j.pair()
	in, ep := b.collect(tagData), a.connect(b)
	j.send(ep, tagData, nil)
	j.until("the connection", func() bool { return len(in[a.peer.ID]) == 1 })

	sent := [][]byte{{}}
	size := min(a.Caps().MaxMessage, 16<<10)
	for msg := pattern(0, size); trySend(ep, tagData, msg); msg = pattern(len(sent), size) {
		sent = append(sent, msg)
		if len(sent)*size > unbounded {
			j.Fatalf("the endpoint took %d bytes that nobody received", len(sent)*size)
		}
		a.Push()
	}
	for range 50 {
		sent = append(sent, pattern(len(sent), size))
		j.send(ep, tagData, sent[len(sent)-1])
	}
	j.until("all messages", func() bool { return len(in[a.peer.ID]) >= len(sent) })
	j.expect(in[a.peer.ID], sent)
}

// A sink places the pieces of transfer 1, and drops those of any other.
type sink struct {
	buf             []byte
	placed, dropped int
}

func (s *sink) Place(p btl.Piece) []byte {
	if p.ID != 1 {
		return nil
	}
	return s.buf[p.Offset:][:p.Size]
}

func (s *sink) Placed(p btl.Piece) error {
	switch {
	case p.ID != 1:
		s.dropped += p.Size
	case int(p.Offset) != s.placed:
		return errors.New("a piece came out of order")
	default:
		s.placed += p.Size
	}
	return nil
}

func testPieces(j *job) {
	a, b := j.pair()
	data := pattern(3, 9<<20+3)
	s := &sink{buf: make([]byte, len(data))}
	b.router.HandlePieces(tagPiece, s)
	in := b.collect(tagData)
	links := link.NewSet(func() {})
	links.Endpoints = link.SetOf(a.Module).Endpoints
	l := links.To(b.peer.ID, a.connect(b))
	l.Send(tagData, []byte("before"))
	l.Stream(link.Transfer{Tag: tagPiece, ID: 2, Data: data[:1<<20]})
	l.Stream(link.Transfer{Tag: tagPiece, ID: 1, Data: data})
	l.Send(tagData, []byte("between"))
	j.until("all pieces", func() bool {
		for links.Pump() > 0 {
			a.Push()
		}
		return s.placed >= len(data) || len(b.lost) > 0
	})
	if !bytes.Equal(s.buf, data) || s.dropped != 1<<20 {
		j.Fatalf("placed %d bytes and dropped %d, not all as sent; lost: %v", s.placed, s.dropped, b.lost)
	}
	j.expect(in[a.peer.ID], [][]byte{[]byte("before"), []byte("between")})
}

func testWake(j *job) {
	a, b := j.pair()
	in := b.collect(tagData)
	for i := range 100 {
		j.until("sleep", func() bool { return a.armed && b.armed })
		j.send(a.connect(b), tagData, []byte{byte(i)})
		j.until("the message", func() bool { return len(in[a.peer.ID]) > i })
	}
}

func testMalformed(j *job) {
	a, b := j.pair()
	j.send(a.connect(b), tagUnhandled, []byte{1})
	j.until("the sender to be given up", func() bool { return b.lost[a.peer.ID] != nil })
	if err := b.lost[a.peer.ID]; !errors.Is(err, btl.ErrProtocol) {
		j.Fatalf("the cause is %v, not the handler's error", err)
	}
}

func testPeerLoss(j *job) {
	a, b := j.pair()
	j.establish(a, b)
	b.close()
	// A transport may notice only when it has something to send.
	j.send(a.connect(b), tagData, nil)
	j.until("the loss to be reported", func() bool { return a.lost[b.peer.ID] != nil })
	if err := a.lost[a.peer.ID]; err != nil {
		j.Fatalf("the survivor gave itself up: %v", err)
	}
}

func testWrongSecret(j *job) {
	a, b := j.pair()
	stranger := j.open([32]byte{9})
	in := b.collect(tagData)
	if ep, err := stranger.Connect(b.peer); err == nil {
		j.send(ep, tagData, []byte("stranger"))
	}
	replies := a.collect(tagData)
	for i := range 20 {
		j.send(a.connect(b), tagData, nil)
		j.send(b.connect(a), tagData, nil)
		j.until("the job's own messages", func() bool { return len(in[a.peer.ID]) > i && len(replies[b.peer.ID]) > i })
	}
	if len(in) != 1 || b.lost[a.peer.ID] != nil || b.lost[b.peer.ID] != nil {
		j.Fatalf("a module with another secret was heard, or did harm: %q, lost: %v", in[stranger.peer.ID], b.lost)
	}
}

package btl_test

import (
	"fmt"
	"log"

	"github.com/gorun-hpc/mpi/btl"
)

// loop is about the least that a transport can be: it reaches only its own process, and is its own endpoint.
type loop struct {
	cfg      btl.Config
	reserved []byte
	queue    []message
}

type message struct {
	tag  btl.Tag
	data []byte
}

func (l *loop) Caps() btl.Caps  { return btl.Caps{MaxMessage: btl.MinMessage} }
func (l *loop) Address() []byte { return nil }
func (l *loop) Push()           {}
func (l *loop) Arm() bool       { return len(l.queue) == 0 }
func (l *loop) Disarm()         {}
func (l *loop) Close() error    { return nil }

func (l *loop) Connect(peer btl.Peer) (btl.Endpoint, error) {
	if peer.ID != l.cfg.Self {
		return nil, btl.ErrUnreachable
	}
	return l, nil
}

func (l *loop) Reserve(n int) []byte {
	if len(l.queue) == 64 {
		return nil
	}
	l.reserved = make([]byte, n)
	return l.reserved
}

func (l *loop) Commit(tag btl.Tag) {
	l.queue = append(l.queue, message{tag, l.reserved})
	l.cfg.Wake()
}

func (l *loop) Poll() int {
	arrived := l.queue
	l.queue = nil // handlers may send
	for _, m := range arrived {
		if err := l.cfg.Router.Deliver(l.cfg.Self, m.tag, m.data); err != nil {
			l.cfg.Fail(l.cfg.Self, err)
		}
	}
	return len(arrived)
}

// A real transport passes this to btl.Register, in an init function.
var loopFactory = btl.Factory{
	Name:  "loop",
	Reach: btl.SameProcess,
	Open:  func(cfg btl.Config) (btl.Module, error) { return &loop{cfg: cfg}, nil },
}

// This is a whole transport, and the calls by which the library would send one message through it.
func Example() {
	const greeting btl.Tag = 7
	var router btl.Router
	router.Handle(greeting, func(from btl.PeerID, msg []byte) error {
		fmt.Printf("%q from peer %d\n", msg, from)
		return nil
	})
	module, err := loopFactory.Open(btl.Config{
		Router: &router,
		Wake:   func() {},
		Fail:   func(_ btl.PeerID, cause error) { log.Fatal(cause) },
	})
	if err != nil {
		log.Fatal(err)
	}
	endpoint, err := module.Connect(btl.Peer{ID: 0})
	if err != nil {
		log.Fatal(err)
	}
	copy(endpoint.Reserve(5), "hello")
	endpoint.Commit(greeting)
	module.Push()
	module.Poll()
	// Output: "hello" from peer 0
}

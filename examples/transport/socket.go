package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/gorun-hpc/mpi/btl"
)

func init() {
	btl.Register(btl.Factory{Name: "socket", Exclusivity: 50, Reach: btl.SameHost, Open: open})
}

// queued bounds the messages that wait in each direction.
const queued = 64

// A message is what goroutines and sockets carry. Only the exported fields travel.
type message struct {
	Tag  btl.Tag
	Data []byte
	from btl.PeerID
	// lost, if not nil, says that there is no message: the peer has gone.
	lost error
}

// A greeting opens a connection, which then carries messages one way.
type greeting struct {
	From  btl.PeerID
	Proof []byte
}

// A module may not block, so goroutines do its reading and writing.
type module struct {
	cfg       btl.Config
	listener  net.Listener
	endpoints map[btl.PeerID]*endpoint
	inbox     chan message

	ctx        context.Context
	stop       context.CancelFunc
	goroutines sync.WaitGroup
}

func open(cfg btl.Config) (btl.Module, error) {
	dir, err := os.MkdirTemp("", "socket")
	if err != nil {
		return nil, err
	}
	m := &module{cfg: cfg, endpoints: map[btl.PeerID]*endpoint{}, inbox: make(chan message, queued)}
	m.listener, err = net.Listen("unix", filepath.Join(dir, "s"))
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.goroutines.Go(m.accept)
	return m, nil
}

// Caps claims no put, get or atomics, so the library emulates them.
func (m *module) Caps() btl.Caps { return btl.Caps{MaxMessage: 32 << 10} }

func (m *module) Address() []byte { return []byte(m.listener.Addr().String()) }

func (m *module) Connect(peer btl.Peer) (btl.Endpoint, error) {
	if peer.Host != m.cfg.Host {
		return nil, btl.ErrUnreachable
	}
	if m.endpoints[peer.ID] == nil {
		e := &endpoint{outbox: make(chan message, queued)}
		m.endpoints[peer.ID] = e
		m.goroutines.Go(func() { m.post(message{from: peer.ID, lost: m.write(peer, e.outbox)}) })
	}
	return m.endpoints[peer.ID], nil
}

func (m *module) Poll() int {
	n := len(m.inbox)
	for range n {
		msg := <-m.inbox
		err := msg.lost
		if err == nil {
			err = m.cfg.Router.Deliver(msg.from, msg.Tag, msg.Data)
		}
		if err != nil {
			m.cfg.Fail(msg.from, err)
		}
	}
	return n
}

// The goroutines send at once and call Wake after all they do, which leaves little for these three.

func (m *module) Push()     {}
func (m *module) Arm() bool { return len(m.inbox) == 0 }
func (m *module) Disarm()   {}

func (m *module) Close() error {
	m.stop()
	err := m.listener.Close()
	m.goroutines.Wait()
	return errors.Join(err, os.Remove(filepath.Dir(m.listener.Addr().String())))
}

type endpoint struct {
	outbox   chan message
	reserved []byte
}

func (e *endpoint) Reserve(n int) []byte {
	if len(e.outbox) == cap(e.outbox) {
		return nil
	}
	e.reserved = make([]byte, n)
	return e.reserved
}

func (e *endpoint) Commit(tag btl.Tag) { e.outbox <- message{Tag: tag, Data: e.reserved} }

// proof shows, to one address only, that a sender holds the job's secret.
func (m *module) proof(from btl.PeerID, to []byte) []byte {
	mac := hmac.New(sha256.New, m.cfg.Secret[:])
	fmt.Fprintf(mac, "socket %d %s", from, to)
	return mac.Sum(nil)
}

// write sends to a peer until that fails, and returns why.
func (m *module) write(to btl.Peer, outbox <-chan message) error {
	conn, err := net.Dial("unix", string(to.Address))
	for errors.Is(err, syscall.EAGAIN) && m.ctx.Err() == nil { // the peer's backlog is full
		time.Sleep(10 * time.Millisecond)
		conn, err = net.Dial("unix", string(to.Address))
	}
	if err != nil {
		return err
	}
	context.AfterFunc(m.ctx, func() { conn.Close() })
	out := gob.NewEncoder(conn)
	err = out.Encode(greeting{m.cfg.Self, m.proof(m.cfg.Self, to.Address)})
	for err == nil {
		select {
		case msg := <-outbox:
			m.cfg.Wake() // there is room again
			err = out.Encode(msg)
		case <-m.ctx.Done():
			err = btl.ErrClosed
		}
	}
	return err
}

func (m *module) accept() {
	for {
		conn, err := m.listener.Accept()
		if err != nil {
			m.post(message{from: m.cfg.Self, lost: err})
			return
		}
		context.AfterFunc(m.ctx, func() { conn.Close() })
		m.goroutines.Go(func() { m.read(conn) })
	}
}

func (m *module) read(conn net.Conn) {
	defer conn.Close()
	in := gob.NewDecoder(conn)
	var g greeting
	if in.Decode(&g) != nil || !hmac.Equal(g.Proof, m.proof(g.From, m.Address())) {
		return
	}
	for err := error(nil); err == nil; {
		var msg message
		err = in.Decode(&msg)
		msg.from, msg.lost = g.From, err
		m.post(msg)
	}
}

func (m *module) post(msg message) {
	select {
	case m.inbox <- msg:
		m.cfg.Wake()
	case <-m.ctx.Done():
	}
}

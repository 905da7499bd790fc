package client

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// A Domain is one rank's part in a group of ranks whose workers exchange messages. dpu.Worker has the same underlying
// type, so an exported field here would become public.
type Domain struct {
	process   *bml.Process
	port      *Port
	initiator *Initiator
	mailbox   uint64
	// ranks has the members' processes, and table each one's mailbox and worker.
	ranks []btl.PeerID
	table coll.Table
	// lost is the error of the first member, or member's worker, that has failed.
	lost error
	// inUse is btl.ErrMemoryInUse once an unmapping has said so, for which nobody may have waited.
	inUse  error
	closed bool
	forget func()

	segments []*shm.Segment
	clients  map[*DomainClient]struct{}
	streams  map[*Stream]struct{}
	mappings []*mapping
	requests map[*Request]struct{}
}

type member struct {
	rank, worker btl.PeerID
	mailbox      uint64
}

// NewDomain returns a domain that is usable after Join. It calls forget once it has been closed.
func NewDomain(port *Port, initiator *Initiator, forget func()) *Domain {
	return &Domain{
		process: port.process, port: port, initiator: initiator, mailbox: port.newID(), forget: forget,
		clients: map[*DomainClient]struct{}{}, streams: map[*Stream]struct{}{}, requests: map[*Request]struct{}{},
	}
}

// Process returns the process whose lock the other methods need.
func (d *Domain) Process() *bml.Process { return d.process }

// WorkerAddress returns the address of this rank's worker.
func (d *Domain) WorkerAddress() []byte { return d.process.AddressOf(d.port.Worker) }

// rowSize is the size of a member's row in the table: its mailbox, and then its worker's id.
const rowSize = 8 + 4

// Join is this rank's part in a call, which it fails unless the rank's worker answers.
func (d *Domain) Join(ctx context.Context, call *coll.Call) {
	if !call.OK() {
		return
	}
	answered := new(progress.Counter)
	answered.Add(1)
	d.port.Send(wire.Introduction, 0, d.process.Address(), func(_ []byte, err error) { answered.Complete(err) })
	call.Fail(d.port.await(ctx, answered))
	row := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(nil, d.mailbox), uint32(d.port.Worker))
	if d.table = coll.NewTable(call, row); !call.OK() {
		return
	}
	d.ranks = call.Members
	// PeerFailed could not tell who is a member until here.
	for rank := 0; rank < len(d.ranks) && d.process.AnyLost(); rank++ {
		m, _ := d.member(rank)
		for _, peer := range []btl.PeerID{m.rank, m.worker} {
			if d.process.Failed(peer) {
				d.lost = cmp.Or(d.lost, d.process.Lost(peer))
			}
		}
	}
}

// Err returns btl.ErrClosed once the domain has been closed.
func (d *Domain) Err() error {
	if d.closed {
		return btl.ErrClosed
	}
	return nil
}

func (d *Domain) member(rank int) (member, error) {
	if uint(rank) >= uint(len(d.ranks)) {
		return member{}, fmt.Errorf("no such rank in a communicator of %d", len(d.ranks))
	}
	var row [rowSize]byte
	d.table.Read(row[:], rank)
	return member{d.ranks[rank], btl.PeerID(binary.LittleEndian.Uint32(row[8:])), binary.LittleEndian.Uint64(row[:])}, d.Err()
}

// AddressOf returns a member's address, or nil if there is no such member.
func (d *Domain) AddressOf(rank int) []byte {
	if uint(rank) >= uint(len(d.ranks)) {
		return nil
	}
	return d.process.AddressOf(d.ranks[rank])
}

// Connect returns a connection to a member's client, over the plain stream to it.
func (d *Domain) Connect(rank int, client uint64) (*Conn, error) {
	m, err := d.member(rank)
	if err != nil {
		return nil, err
	}
	s, err := d.initiator.openPlain(m.rank, m.worker, client)
	if err != nil {
		return nil, err
	}
	if _, held := d.streams[s]; held {
		s.closePlain()
	}
	d.streams[s] = struct{}{}
	return &Conn{stream: s}, nil
}

// Allocate returns zeroed memory that a worker on this host can map. It lasts as long as the domain.
func (d *Domain) Allocate(size int) ([]byte, error) {
	if d.closed || size == 0 {
		return nil, d.Err()
	}
	segment, err := shm.Create("dpu", size)
	if err != nil {
		return nil, err
	}
	d.segments = append(d.segments, segment)
	return segment.Bytes, nil
}

// expose registers memory with the transports.
func (d *Domain) expose(b []byte) (*bml.Region, error) {
	if d.closed {
		return nil, btl.ErrClosed
	}
	memory := btl.Memory{Bytes: b}
	i := slices.IndexFunc(d.segments, func(s *shm.Segment) bool { return raw.Address(s.Bytes) == raw.Address(b) })
	if i >= 0 && len(b) > 0 {
		memory.File = d.segments[i].File
	}
	return d.process.Register(memory)
}

// PeerFailed implements rank.Resource. It cancels the sends to a failed member, and all receives, because any of them
// may have been waiting for that member's message.
func (d *Domain) PeerFailed(peer btl.PeerID, err error) {
	if !d.needs(peer) {
		return
	}
	d.lost = cmp.Or(d.lost, err)
	for r := range d.requests {
		if r.cmd.Type == wire.TagReceive || r.to.needs(peer) {
			r.cancel(err)
		}
	}
}

// needs reports whether a process is a member or a member's worker.
func (d *Domain) needs(peer btl.PeerID) bool {
	if int(peer) < d.process.Ranks {
		return slices.Contains(d.ranks, peer)
	}
	for rank := range d.ranks {
		if m, _ := d.member(rank); m.worker == peer {
			return true
		}
	}
	return false
}

func (m member) needs(peer btl.PeerID) bool { return m.rank == peer || m.worker == peer }

// Close ends the domain's clients and cancels its messages, and waits until the worker has let go of all memory.
func (d *Domain) Close(ctx context.Context) error {
	if d.closed {
		return btl.ErrClosed
	}
	d.closed = true
	released := new(progress.Counter)
	var regions []*bml.Region
	for c := range d.clients {
		regions = c.appendRegions(regions)
		c.destroy(released)
	}
	for _, m := range d.mappings {
		regions = append(regions, m.region)
	}
	for s := range d.streams {
		s.closePlain()
	}
	released.Add(1)
	d.command(&wire.TagCommand{Type: wire.MailboxClose}, func(_ wire.TagNotification, err error) {
		released.Complete(cmp.Or(err, d.inUse))
	})
	err := d.port.awaitRelease(ctx, released, regions)
	// Unless the worker has answered, it may still be using the memory, which is then freed only when the rank closes.
	if released.Done() {
		d.Discard()
		d.forget()
	}
	return err
}

// Finish implements rank.Resource. It closes the mailbox, so that no send waits for a receive that cannot come.
func (d *Domain) Finish() {
	if !d.closed {
		d.command(&wire.TagCommand{Type: wire.MailboxClose}, func(wire.TagNotification, error) {})
	}
}

// Discard implements rank.Resource.
func (d *Domain) Discard() {
	d.closed = true
	for _, m := range d.mappings {
		m.region.Close()
	}
	for _, s := range d.segments {
		s.CloseFile()
		shm.Retire(s.Bytes)
	}
	d.mappings, d.segments = nil, nil
}

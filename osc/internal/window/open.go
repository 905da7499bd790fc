package window

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/rank"
)

// Options describes this rank's part of a new window.
type Options struct {
	Type *datatype.Type
	// Invalid, if not nil, is why this rank cannot take part. It still has to tell the others.
	Invalid error
	Len     int
	// With Borrow set the part is Memory, and otherwise it is allocated.
	Borrow bool
	Memory []byte
	// NICAtomics asks for updates to use the network's own atomics.
	NICAtomics bool
	// Resident puts the part in the worker.
	Resident bool

	queue bool
}

// A description is what a rank tells the others about its part.
type description struct {
	summary
	key, workerAddress []byte
	// text is the name of the element type or, if Failed, the error.
	text []byte
}

// A summary is the part of a description that has a fixed size.
type summary struct {
	// PeerFailed says that the rank has failed because one of its peers did.
	Failed, PeerFailed, WantsNIC, Resident bool
	// ByOrigin lets the origins that map the part apply their scatters, and SharedTail their appends too.
	ByOrigin, SharedTail bool
	Layout               uint32
	Len                  int64
	Log                  client.Target
	// Site is the rank's own, and PartSite the worker's for a resident part.
	Site, PartSite     uint64
	KeyLen, AddressLen uint32
}

func (d *description) bytes() []byte {
	d.KeyLen, d.AddressLen = uint32(len(d.key)), uint32(len(d.workerAddress))
	b, _ := binary.Append(nil, binary.LittleEndian, d.summary) // cannot fail for fixed-size fields
	return append(append(append(b, d.key...), d.workerAddress...), d.text...)
}

func (d *description) parse(b []byte) error {
	n, err := binary.Decode(b, binary.LittleEndian, &d.summary)
	b = b[n:]
	if err != nil || int(d.KeyLen)+int(d.AddressLen) > len(b) {
		return fmt.Errorf("%w: bad description of a window", btl.ErrProtocol)
	}
	d.key, d.workerAddress, d.text = b[:d.KeyLen], b[d.KeyLen:][:d.AddressLen], b[d.KeyLen:][d.AddressLen:]
	return nil
}

const openingCall = "opening a window"

// Open creates a window. Every rank sets up its own part before the ranks exchange descriptions. That one exchange
// therefore tells each rank both that all have succeeded and that all parts are ready.
func Open(ctx context.Context, parent *rank.Comm, o Options) (*Window, error) {
	w := &Window{rank: parent.Owner(), engine: parent.Owner().Engine, typ: o.Type, queue: o.queue, resident: o.Resident}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	w.rank.Keep(w)
	w.site = w.rank.Sync.Open()
	w.site.Expel = w.rank.Logs.Expel

	call := parent.Begin(ctx, coll.Signature{Name: openingCall})
	w.comm = w.rank.NewComm(w.rank.Reserve(call), "a window", parent.Members(), parent.Rank())
	// localErr is a failure that the other ranks may not have seen, so they have to be told of it.
	localErr, err := w.exchange(call, func() (description, error) { return w.setUp(ctx, parent, o) })
	if err == nil && w.resident {
		// Only now is it certain that every rank has freed the parts of the windows that it closed before.
		call = parent.Begin(ctx, coll.Signature{Name: "allocating a resident window"})
		localErr, err = w.exchange(call, func() (description, error) { return w.allocatePart(ctx, parent) })
	}
	if err == nil {
		localErr = w.agreeOnNIC(ctx, parent)
		err = localErr
	}
	if localErr != nil {
		w.announceFailure(openingCall, localErr)
	}
	if err != nil {
		return nil, w.release(ctx, err)
	}
	w.watchForFailure()
	return w, nil
}

// exchange ends a call in which each rank describes its part. If the call itself has failed, both errors are set.
func (w *Window) exchange(call *coll.Call, describe func() (description, error)) (callErr, err error) {
	var mine description
	if call.OK() {
		if mine, err = describe(); err != nil {
			mine = description{summary: summary{Failed: true, PeerFailed: errors.Is(err, btl.ErrPeerFailed)}, text: []byte(err.Error())}
		}
	}
	blobs := coll.Exchange(call, mine.bytes())
	callErr = call.End()
	if err = cmp.Or(err, callErr); err == nil {
		err = w.readDescriptions(blobs, w.comm.Rank())
	}
	return callErr, err
}

func (w *Window) allocatePart(ctx context.Context, parent *rank.Comm) (d description, err error) {
	d = w.members[parent.Rank()].description
	if w.part, err = w.rank.Logs.Allocate(ctx, int(d.Len)*w.typ.Size, w.hostClaim()); err == nil {
		d.Log, d.PartSite, d.workerAddress = w.part.Target, w.part.Site, w.rank.Logs.WorkerAddress()
	}
	return d, err
}

// hostClaim returns the bytes of all parts on this host if the worker is inside this rank, and otherwise 0. The quota is
// the host's, and such workers cannot share one, so each counts what the others allocate.
func (w *Window) hostClaim() (bytes int) {
	if w.rank.Port.Worker != w.rank.Process.Self {
		return 0
	}
	for i, peer := range w.comm.Members() {
		if w.rank.Process.SharesHost(peer) {
			bytes = min(bytes+int(w.members[i].Len)*w.typ.Size, math.MaxInt/2)
		}
	}
	return bytes
}

func (w *Window) setUp(ctx context.Context, parent *rank.Comm, o Options) (d description, err error) {
	switch {
	case o.Invalid != nil:
		return d, o.Invalid
	case o.Len < 0 || o.Len > math.MaxInt/2/o.Type.Size:
		return d, fmt.Errorf("a window cannot have %d elements", o.Len)
	case o.Resident && (o.Borrow || o.queue):
		return d, errors.New("only a window from Allocate can be resident")
	}
	d = description{summary: summary{Resident: o.Resident, Layout: o.Type.Layout, Len: int64(o.Len), Site: w.site.ID}, text: []byte(o.Type.Name)}
	if o.Resident {
		return d, nil
	}
	memory, err := w.allocate(o)
	if err != nil {
		return d, err
	}
	if w.region, err = w.rank.Process.Register(memory); err != nil {
		return d, err
	}
	byOrigin := w.rank.Process.Settings.AutoDPU()
	if err := w.openLogs(ctx, w.layout(o.Len), byOrigin); err != nil {
		return d, err
	}
	d.WantsNIC, d.ByOrigin, d.SharedTail, d.Log = o.NICAtomics, byOrigin, w.log.Shared, w.log.Target
	d.key, d.workerAddress = w.region.Key, w.rank.Logs.WorkerAddress()
	return d, nil
}

func (w *Window) openLogs(ctx context.Context, layout client.Layout, share bool) (err error) {
	var registered bool
	if w.segment != nil {
		w.logs = w.rank.Logs.Within(w.region, layout)
		registered, err = w.rank.Logs.OpenWithin(ctx, w.region, w.logs, share)
	} else {
		w.logs, err = w.rank.Logs.Open(ctx, w.region)
		registered = err == nil
	}
	if registered {
		w.log = w.logs[0]
	}
	return err
}

// A setUpError is the error with which another rank has failed to set up its part.
type setUpError struct {
	text       string
	peerFailed bool
}

func (e setUpError) Error() string { return e.text }

func (e setUpError) Is(target error) bool { return e.peerFailed && target == btl.ErrPeerFailed }

// readDescriptions fills w.members. It fails if any rank has failed, or if the ranks disagree.
func (w *Window) readDescriptions(blobs [][]byte, self int) error {
	w.members = make([]member, len(blobs))
	var mismatch error
	for rank, blob := range blobs {
		m := &w.members[rank]
		if err := m.parse(blob); err != nil {
			return err
		}
		if m.Failed {
			return fmt.Errorf("on rank %d: %w", rank, setUpError{string(m.text), m.PeerFailed})
		}
		if m.Resident != w.resident && mismatch == nil {
			mismatch = fmt.Errorf("ranks disagree on whether the window is resident: rank %d and rank %d", self, rank)
		}
		if m.Layout != w.typ.Layout && mismatch == nil {
			mismatch = fmt.Errorf("ranks disagree on the element type: rank %d has %s, rank %d has %s", self, w.typ.Name, rank, m.text)
		}
	}
	return mismatch
}

package window

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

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

const openingCall = "opening a window"

// Open creates a window. Every rank sets up its own part before the ranks exchange descriptions. That exchange
// therefore tells each rank both that all have succeeded and that all parts are ready.
func Open(ctx context.Context, parent *rank.Comm, o Options) (*Window, error) {
	w := &Window{rank: parent.Owner(), engine: parent.Owner().Engine, typ: o.Type, queue: o.queue, resident: o.Resident}
	w.rank.Engine.Lock()
	defer w.rank.Engine.Unlock()
	w.rank.Keep(w)
	w.site = w.rank.Sync.Open()
	w.site.Expel = w.rank.Logs.Expel

	call := parent.Begin(ctx, coll.Signature{Name: openingCall})
	w.comm = parent.Twin(w.rank.Reserve(call), rank.WindowName)
	// localErr is a failure that the other ranks may not have seen, so they have to be told of it.
	wantNIC, localErr, err := w.exchange(call, o.NICAtomics && !o.Resident, func() (description, error) { return w.setUp(ctx, o) })
	if err == nil && w.resident {
		// Only now is it certain that every rank has freed the parts of the windows that it closed before.
		call = parent.Begin(ctx, coll.Signature{Name: "allocating a resident window"})
		_, localErr, err = w.exchange(call, false, func() (description, error) { return w.allocatePart(ctx) })
	}
	if err == nil && wantNIC {
		localErr = w.agreeOnNIC(ctx, parent)
		err = localErr
	}
	if localErr != nil {
		w.announceFailure(openingCall, localErr)
	}
	if err != nil {
		return nil, w.release(ctx, err)
	}
	w.members = make([]atomic.Pointer[member], len(parent.Members()))
	w.watchForFailure()
	return w, nil
}

// exchange ends a call in which each rank describes its part, and sets w.table. It reports whether all ranks want the
// network's atomics. If the call has failed but may have succeeded on others, both errors are set.
func (w *Window) exchange(call *coll.Call, wantNIC bool, describe func() (description, error)) (allWantNIC bool, callErr, err error) {
	var mine description
	if call.OK() {
		mine, err = describe()
	}
	agreed, theirErr := w.agree(call, terms{width: mine.size(), wantNIC: wantNIC}, err)
	if theirErr != nil || !call.OK() {
		// No rank gets a table without this one's row, so none has to be told.
		return false, nil, cmp.Or(err, call.End(), theirErr)
	}
	w.table = coll.NewTable(call, mine.row(agreed.width))
	callErr = call.End()
	return agreed.wantNIC, callErr, cmp.Or(err, callErr)
}

func (w *Window) allocatePart(ctx context.Context) (d description, err error) {
	d = w.describe(w.comm.Rank())
	if w.part, err = w.rank.Logs.Allocate(ctx, int(d.Len)*w.typ.Size, w.hostClaim()); err == nil {
		d.Log, d.PartSite = w.part.Target, w.part.Site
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
			bytes = min(bytes+w.lenOf(i)*w.typ.Size, math.MaxInt/2)
		}
	}
	return bytes
}

func (w *Window) setUp(ctx context.Context, o Options) (d description, err error) {
	switch {
	case o.Invalid != nil:
		return d, o.Invalid
	case o.Len < 0 || o.Len > math.MaxInt/2/o.Type.Size:
		return d, fmt.Errorf("a window cannot have %d elements", o.Len)
	case o.Resident && (o.Borrow || o.queue):
		return d, errors.New("only a window from Allocate can be resident")
	}
	d = description{summary: summary{Len: int64(o.Len), Site: w.site.ID, Worker: w.rank.Port.Worker}}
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
	d.ByOrigin, d.SharedTail, d.Log, d.key = byOrigin, w.log.Shared, w.log.Target, w.region.Key
	d.Kind = memory.Kind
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

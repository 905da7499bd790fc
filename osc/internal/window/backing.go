package window

import (
	"context"

	"github.com/gorun-hpc/mpi/internal/coll"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/rank"
)

// A Backing is the window behind a queue, and all that package queue sees of one. An append that does not fit in it
// waits at the worker until the tail is rewound, instead of being dropped.
//
// Unlike those of a Window, its methods expect the caller to hold the rank's lock.
type Backing struct {
	// Comm is the window's private communicator.
	Comm *rank.Comm
	// Logs has the lanes of this rank's part.
	Logs []*client.Log

	w *Window
}

// OpenBacking is Open for a queue. It takes the rank's lock itself. o.Len is the size of one lane.
func OpenBacking(ctx context.Context, parent *rank.Comm, o Options) (Backing, error) {
	o.Len, o.queue = o.Len*int(Lanes), true
	w, err := Open(ctx, parent, o)
	if err != nil {
		return Backing{}, err
	}
	return Backing{Comm: w.comm, Logs: w.logs, w: w}, nil
}

// IsOpen reports whether the window still takes operations.
func (b Backing) IsOpen() bool { return b.w.state == open }

// IsClosed reports whether the window has been freed. While Close runs, it is neither open nor closed.
func (b Backing) IsClosed() bool { return b.w.state == closed }

// NoMember returns the error for a rank that is not one of the window's. That is nil for mpi.NoRank. It needs no lock.
func (b Backing) NoMember(rank int) error { return b.w.noMember(rank) }

// Map maps a rank's part, if this rank can then append to it by itself. It may release the lock for a while.
func (b Backing) Map(ctx context.Context, rank int) error { return b.w.mapIfWanted(ctx, rank) }

// MapSoon is Map for a caller that must not wait. Until it has succeeded, if ever, appends go through the worker.
func (b Backing) MapSoon(rank int) {
	if t, err := b.w.target(rank); err != nil || !t.wantsMapping() {
		return
	}
	go func() {
		b.w.engine.Lock()
		defer b.w.engine.Unlock()
		_ = b.Map(context.Background(), rank) // it fails only if the queue has closed
	}()
}

// Stream returns the stream of appends to one of a rank's lanes, which it opens on first use.
// Close does not wait for the stream's users, so the caller has to.
func (b Backing) Stream(rank int, lane Lane) (*client.Stream, error) {
	t, err := b.w.stream(rank, lane)
	if err != nil {
		return nil, err
	}
	t.leave()
	return t.streams[lane], nil
}

// BeginRead returns a lane of this rank's part, which the caller may read without the lock until EndRead.
// If the window is closed in between, its pages are replaced by zeros only at EndRead.
func (b Backing) BeginRead(lane Lane) []byte {
	b.w.reading = true
	size := len(b.w.local) / int(Lanes)
	return b.w.Local()[int(lane)*size:][:size]
}

// EndRead ends what BeginRead began.
func (b Backing) EndRead() {
	b.w.reading = false
	b.w.retireUnlessReading()
}

// Reading reports whether a BeginRead has not had its EndRead yet.
func (b Backing) Reading() bool { return b.w.reading }

// Flush waits until all of this rank's appends have been stored.
func (b Backing) Flush(ctx context.Context) error {
	_, err := b.w.flushAll(ctx) // appends wait for room, so none is dropped
	return err
}

// FailCollective fails call with the error of a Flush, or with the failure that caused that error. It ignores nil.
func (b Backing) FailCollective(call *coll.Call, err error) { b.w.failCollective(call, err) }

// Close fences and frees the window.
func (b Backing) Close(ctx context.Context) error {
	_, err := b.w.close(ctx)
	return err
}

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
	// Log is this rank's part, as its worker appends to it.
	Log *client.Log

	w *Window
}

// OpenBacking is Open for a queue. It takes the rank's lock itself.
func OpenBacking(ctx context.Context, parent *rank.Comm, o Options) (Backing, error) {
	w, err := Open(ctx, parent, o)
	if err != nil {
		return Backing{}, err
	}
	w.waitForRoom = true
	return Backing{Comm: w.comm, Log: w.log, w: w}, nil
}

// IsOpen reports whether the window still takes operations.
func (b Backing) IsOpen() bool { return b.w.state == open }

// IsClosed reports whether the window has been freed. While Close runs, it is neither open nor closed.
func (b Backing) IsClosed() bool { return b.w.state == closed }

// NoMember returns the error for a rank that is not one of the window's. That is nil for mpi.NoRank. It needs no lock.
func (b Backing) NoMember(rank int) error { return b.w.noMember(rank) }

// Stream returns the stream of appends to a rank, which it opens on first use.
// Close does not wait for the stream's users, so the caller has to.
func (b Backing) Stream(rank int) (*client.Stream, error) {
	t, err := b.w.stream(rank)
	if err != nil {
		return nil, err
	}
	t.leave()
	return t.stream, nil
}

// BeginRead returns this rank's part, which the caller may read without the lock until EndRead.
// If the window is closed in between, its pages are replaced by zeros only at EndRead.
func (b Backing) BeginRead() []byte {
	b.w.reading = true
	return b.w.Local()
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

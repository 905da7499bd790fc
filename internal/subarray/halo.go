package subarray

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/stage"
	"github.com/gorun-hpc/mpi/internal/rank"
	"github.com/gorun-hpc/mpi/pml"
)

var errUnderWay = errors.New("the previous exchange has not been waited for")

// A Halo trades all of an array's borders with their neighbours at once.
//
// It has a channel of its own, in which the tag is the number of the exchange. Several messages between two ranks are
// told apart by their order. An exchange that fails leaves the ranks out of step, so it revokes its tag and all later
// ones, here and at the neighbours, which pass that on when it fails theirs.
type Halo struct {
	comm    *rank.Comm
	engine  *progress.Engine
	channel *pml.Context
	shape   Shape
	cells   int

	// The first Start makes the plan, whose memory is then in proportion to an array that exists.
	planned         sync.Once
	sends, receives []transfer
	// wraps are the borders at which the rank is its own neighbour.
	wraps []border
	// announced says that the neighbours have been told of a failure.
	announced bool

	// The rest describes the latest exchange. Compare has the number 0.
	number uint64
	handle Handle
	array  []byte
	// pending counts the transfers that are under way, and Start until it has begun them all.
	pending int
	err     error
}

// NewHalo returns a halo on c, for a shape that has passed Check. Every rank of c calls it, in the same order. Its
// channel closes with c, or once the halo is out of reach.
func NewHalo(c *rank.Comm, shape Shape) (*Halo, error) {
	h := &Halo{comm: c, engine: c.Owner().Engine, shape: shape}
	h.cells, _ = countCells(shape.Dims, 1) // Check has seen the error
	h.engine.Lock()
	defer h.engine.Unlock()
	var err error
	if h.channel, err = c.OpenChannel("a halo"); err != nil {
		return nil, err
	}
	// An exchange that is under way keeps h within reach, through the requests of its transfers.
	runtime.AddCleanup(h, c.CloseChannel, h.channel)
	return h, nil
}

// Discard closes a halo that the application will not get, so that no neighbour waits for it.
func (h *Halo) Discard() { h.comm.CloseChannel(h.channel) }

func (h *Halo) plan() {
	borders := h.shape.borders(h.comm.Rank())
	for _, b := range borders {
		if b.neighbour == h.comm.Rank() {
			h.wraps = append(h.wraps, b)
		} else {
			h.sends = append(h.sends, h.transfersOf(b.inner, b.neighbour, false)...)
		}
	}
	for _, b := range slices.Backward(borders) {
		if b.neighbour != h.comm.Rank() {
			h.receives = append(h.receives, h.transfersOf(b.ghost, b.neighbour, true)...)
		}
	}
}

func (h *Halo) envelope() pml.Envelope {
	return pml.Envelope{Source: int32(h.comm.Rank()), Tag: h.number}
}

func (h *Halo) pattern(from int) pml.Pattern { return pml.Pattern{Source: int32(from), Tag: h.number} }

// Start begins an exchange. If it returns an error, the call was misuse and has had no effect.
func (h *Halo) Start(array []byte) (Handle, error) {
	if err := cmp.Or(checkLength(len(array)/h.shape.Type.Size, h.cells), stage.Refuse(array)); err != nil {
		return Handle{}, err
	}
	h.planned.Do(h.plan)
	handle, good, err := h.begin(array)
	if err != nil {
		return Handle{}, err
	}
	// Each message leaves as soon as it is packed, so that it travels while the next is.
	for i := 0; good && i < len(h.sends); i++ {
		good = h.sends[i].send()
	}
	// Opposite borders are as far from the two ends of the list.
	for i := 0; good && i < len(h.wraps)/2; i++ {
		h.wraps[i].wrapWith(&h.wraps[len(h.wraps)-1-i], array)
	}
	h.engine.Lock()
	defer h.engine.Unlock()
	h.settle()
	return handle, nil
}

// begin claims h for an exchange, and posts its receives. good says that it has not failed so far.
func (h *Halo) begin(array []byte) (_ Handle, good bool, misuse error) {
	h.engine.Lock()
	defer h.engine.Unlock()
	if h.channel.Closed() {
		return Handle{}, false, btl.ErrClosed
	}
	// Were it enough for the exchange to be done, this mistake would be found only now and then.
	if r := h.handle.Request; r != nil && r.Generation() == h.handle.Generation {
		return Handle{}, false, errUnderWay
	}
	h.number++
	h.handle, h.array, h.pending, h.err = handleOf(h.channel.Compound(h)), array, 1, nil
	h.comm.Messages().Issue(h.handle.Request, pml.HaloRequest, pml.NoPeer, 0, 0, 0)
	if err := h.channel.Revoked(h.number); err != nil {
		h.fail(err)
	}
	for i := 0; i < len(h.receives) && h.err == nil; i++ {
		h.receives[i].receive()
	}
	return h.handle, h.err == nil, nil
}

// settle counts off one of pending, and ends the exchange after the last.
func (h *Halo) settle() {
	if h.pending--; h.pending == 0 {
		h.array = nil
		h.handle.Request.Finish(h.err)
	}
}

// fail ends the exchange as soon as its transfers allow.
func (h *Halo) fail(err error) {
	if h.err == nil {
		h.err = err
		h.announce(err)
		h.Cancel(err)
	} else if errors.Is(err, btl.ErrMemoryInUse) && !errors.Is(h.err, btl.ErrMemoryInUse) {
		h.err = errors.Join(h.err, err) // the application must hear of this one too
	}
}

// announce revokes the present exchange and all later ones, here and at the neighbours. Those of a closed channel find
// out by themselves.
func (h *Halo) announce(err error) {
	if h.announced || h.channel.Closed() {
		return
	}
	h.announced = true
	cause := h.channel.Revoked(h.number)
	if cause == nil {
		cause = fmt.Errorf("the halo failed on rank %d: %w", h.comm.Rank(), err)
	}
	h.channel.Revoke(h.number, cause)
	for _, neighbour := range h.neighbours() {
		if peer := h.comm.Peer(neighbour); h.comm.Owner().Process.Lost(peer) == nil {
			h.channel.RevokeAt(peer, h.number, cause)
		}
	}
}

// neighbours returns the ranks that may be waiting for this one, each once.
func (h *Halo) neighbours() (ranks []int) {
	for _, sides := range h.shape.Sides {
		ranks = append(ranks, sides.Low, sides.High)
	}
	for i := range h.sends {
		ranks = append(ranks, h.sends[i].neighbour)
	}
	slices.Sort(ranks)
	return slices.DeleteFunc(slices.Compact(ranks), func(r int) bool { return r < 0 || r == h.comm.Rank() })
}

// underWay yields the request of each transfer that has one, the receives first.
func (h *Halo) underWay(yield func(*pml.Request) bool) {
	for _, transfers := range [][]transfer{h.receives, h.sends} {
		for i := range transfers {
			if r := transfers[i].request; r != nil && !yield(r) {
				return
			}
		}
	}
}

// Cancel implements pml.Operation. It comes too late if every message has been matched.
func (h *Halo) Cancel(cause error) {
	for r := range h.underWay {
		r.Cancel(cause)
	}
}

func (h *Halo) String() string {
	for r := range h.underWay {
		return r.String()
	}
	return h.channel.String()
}

//go:build !portable

package tcp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// A braid is two modules with several lanes between them. The test carries each lane's bytes, when it chooses to.
type braid struct {
	*testing.T
	sides [2]*side
	// far[lane][side] is the other end of a side's socket.
	far [][2]sock.FD
	// carrying[lane][side] has been taken from that side, and not yet given to the other.
	carrying [][2][]byte
}

// A side keeps what it sends and gets, whether messages (tag 1) or pieces (tag 2).
type side struct {
	*module
	*endpoint
	sent, got [][]byte
	place     []byte
	failure   error
}

func (s *side) Place(p btl.Piece) []byte {
	if s.place == nil {
		s.place = make([]byte, p.Size)
	}
	return s.place
}

func (s *side) Placed(p btl.Piece) error {
	s.got, s.place = append(s.got, s.Place(p)), nil
	return nil
}

func newBraid(t *testing.T, lanes int) *braid {
	b := &braid{T: t, far: make([][2]sock.FD, lanes), carrying: make([][2][]byte, lanes)}
	for i := range b.sides {
		s, router := new(side), new(btl.Router)
		router.HandlePieces(2, s)
		router.Handle(1, func(_ btl.PeerID, msg []byte) error {
			s.got = append(s.got, bytes.Clone(msg))
			return nil
		})
		m, err := open(btl.Config{Self: btl.PeerID(i), Router: router, Wake: func() {}, Fail: func(_ btl.PeerID, err error) { s.failure = err }})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, m.Close()) })
		s.module = m.(*module)
		s.endpoint, b.sides[i] = s.module.endpoint(btl.PeerID(1-i)), s
		for lane := range uint8(lanes) {
			s.connector.network.devices = append(s.connector.network.devices, fmt.Sprint("eth", lane))
			o := outcome{peer: s.first.peer, number: lane, further: lane > 0, path: path{end{lane, 1000}, end{lane + 1, 2000}}, wire: new(wire)}
			o.fd, o.wire.Watch, b.far[lane][i] = loopbackPair(t)
			s.connector.report(o)
		}
	}
	b.until(func() bool {
		here, _ := b.sides[0].Lanes()
		there, _ := b.sides[1].Lanes()
		return len(here) == lanes && len(there) == lanes
	})
	return b
}

func loopbackPair(t *testing.T) (near sock.FD, watch *sock.Watch, far sock.FD) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: loopback4.AsSlice()})
	require.NoError(t, err)
	defer l.Close()
	dialled, err := net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
	require.NoError(t, err)
	accepted, err := l.AcceptTCP()
	require.NoError(t, err)
	defer accepted.Close()
	watched, err := sock.Watching(dialled, settings.DefaultLinkTimeout)
	require.NoError(t, err)
	defer watched.Close()
	near, watch, err = watched.Detach()
	require.NoError(t, err)
	far, err = sock.Detach(accepted)
	require.NoError(t, err)
	t.Cleanup(func() { far.Close() })
	return near, watch, far
}

// carry moves up to n bytes of a lane from one side to the other, and passes a hang-up on.
func (b *braid) carry(lane, from, n int) {
	pending := &b.carrying[lane][from]
	if len(*pending) == 0 {
		buf := make([]byte, n)
		n, err := b.far[lane][from].Read(buf, nil)
		if *pending = buf[:n]; err != nil {
			_ = b.far[lane][1-from].Shutdown()
		}
	}
	if len(*pending) > 0 {
		n, _ = b.far[lane][1-from].Write(*pending, nil)
		*pending = (*pending)[n:]
	}
}

// until runs the modules, and the given lanes or else all.
func (b *braid) until(done func() bool, lanes ...int) {
	b.Helper()
	for deadline := time.Now().Add(patience); !done(); {
		require.True(b, time.Now().Before(deadline), "stuck")
		for i, s := range b.sides {
			s.Push()
			s.Poll()
			for lane := range b.far {
				if lanes == nil || slices.Contains(lanes, lane) {
					b.carry(lane, i, 32<<10)
				}
			}
		}
	}
}

func (s *side) message(data []byte) {
	if room := s.Reserve(len(data)); room != nil {
		copy(room, data)
		s.Commit(1)
		s.sent = append(s.sent, data)
	}
}

func (s *side) note(piece []byte) {
	if len(piece) > 0 {
		s.sent = append(s.sent, piece)
	}
}

func (s *side) pieceOn(lane int, data []byte) {
	if c := s.lanes[lane]; !c.stuck {
		s.note(data[:s.sendOn(c, 2, 0, 0, data)])
	}
}

func TestOrderIsKeptAcrossLanes(t *testing.T) {
	data := make([]byte, 2*maxPiece)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			some := func(limit int) []byte { return data[random.IntN(maxPiece):][:1+random.IntN(limit)>>random.IntN(12)] }
			lanes := 2 + random.IntN(3)
			b := newBraid(t, lanes)
			for range 3000 {
				i, lane := random.IntN(2), random.IntN(lanes)
				switch s := b.sides[i]; random.IntN(16) {
				case 0, 1:
					s.message(some(maxMessage))
				case 2:
					s.pieceOn(lane, some(maxPiece))
				case 3:
					piece := some(maxPiece)
					s.note(piece[:s.SendStriped(optional.LaneSet(random.Uint32()), 2, 0, 0, piece)])
				case 4:
					s.moveHome(s.lanes[lane], signalMove)
				case 5:
					s.lanes[lane].signal(signalPadding, 0)
				case 6:
					s.Push()
				case 7, 8, 9:
					s.Poll()
				default:
					b.carry(lane, i, len(some(maxPiece)))
				}
			}
			for i, s := range b.sides {
				other := b.sides[1-i]
				b.until(func() bool { return len(other.got) >= len(s.sent) || other.failure != nil })
				require.NoError(t, other.failure)
				assert.True(t, slices.EqualFunc(s.sent, other.got, bytes.Equal), "from %d", i)
			}
		})
	}
}

func TestLanesAreListedAndPiecesKeepToTheGivenOnes(t *testing.T) {
	b := newBraid(t, 3)
	s := b.sides[0]
	assert.Equal(t, []string{"net/eth0", "net/eth1", "net/eth2"}, s.Devices())
	s.looked = time.Now().Add(time.Hour) // so that nothing is measured, and no lane falls silent
	lanes, version := s.Lanes()
	assert.Equal(t, optional.Lane{Name: "eth1", Local: 1, Remote: 2, Bandwidth: 125e6, Latency: lanes[1].Latency}, lanes[1])

	// Only the last lane is carried, beside the home lane that has the signals.
	s.note(make([]byte, s.SendStriped(1<<2, 2, 0, 0, make([]byte, minStripe))))
	assert.True(t, s.lanes[2].gauge.loaded)
	b.until(func() bool { return len(b.sides[1].got) == 1 }, 0, 2)
	assert.Positive(t, s.SendStriped(1<<5, 2, 0, 0, make([]byte, minStripe)), "with none of its own lanes given, it uses any")

	s.lanes[1].gauge.rate = 100e6
	s.review()
	_, same := s.Lanes()
	assert.Equal(t, version, same)
	s.lanes[1].gauge.rate = 50e6
	s.review()
	changed, later := s.Lanes()
	assert.NotEqual(t, version, later)
	assert.Equal(t, []float64{125e6, 50e6}, []float64{lanes[1].Bandwidth, changed[1].Bandwidth})
}

func TestTheEndOfAnIdleLaneIsNotThePeers(t *testing.T) {
	b := newBraid(t, 2)
	require.NoError(t, b.far[1][0].Shutdown())
	b.until(func() bool { return len(b.sides[0].live) == 1 && len(b.sides[1].live) == 1 })
	s, data := b.sides[0], make([]byte, maxPiece)
	lanes, _ := s.Lanes()
	assert.Len(t, lanes, 1)
	s.note(data[:s.SendPiece(2, 0, 0, data)])
	b.until(func() bool { return len(b.sides[1].got) == 1 })
	assert.NoError(t, errors.Join(s.failure, b.sides[1].failure))
}

func TestALaneThatEndsWithAPieceOnItLosesThePeer(t *testing.T) {
	for _, noticedBefore := range []bool{true, false} {
		b := newBraid(t, 2)
		from, to := b.sides[0], b.sides[1]
		from.message([]byte("before"))
		from.pieceOn(1, []byte("lost"))
		from.message([]byte("after"))
		if !noticedBefore {
			b.until(func() bool { return to.turn == to.lanes[1] }, 0)
		}
		require.NoError(t, b.far[1][1].Shutdown())
		if noticedBefore {
			b.until(func() bool { return len(to.live) == 1 }, -1)
		}
		b.until(func() bool { return from.failure != nil && to.failure != nil }, 0)
		assert.Equal(t, from.sent[:1], to.got)
		assert.Empty(t, append(from.live, to.live...))
	}
}

func TestAPeerThatHangsUpIsReportedAfterWhatIsUnderWayOnAnyLane(t *testing.T) {
	b := newBraid(t, 3)
	from, to := b.sides[0], b.sides[1]
	from.pieceOn(1, []byte("late"))
	from.message([]byte("last"))
	from.Push()
	from.lose(errHungUp)
	b.until(func() bool { return to.turn == to.lanes[1] && len(to.live) == 2 }, 0, 2)
	require.NoError(t, to.failure)
	b.until(func() bool { return to.failure != nil })
	assert.Equal(t, from.sent, to.got)
}

func TestAFailedWriteDoesNotCutOffWhatIsUnderWayOnAnotherLane(t *testing.T) {
	b := newBraid(t, 2)
	from, to := b.sides[0], b.sides[1]
	from.message(make([]byte, 2*minRead)) // so that the failure is dealt with before the pass has been read
	from.pieceOn(1, []byte("late"))
	from.message([]byte("last"))
	from.Push()
	for from.first.fd.Queued() > 0 {
		b.carry(0, 0, maxPiece)
	}
	b.carry(0, 0, maxPiece)
	require.Eventually(t, func() bool { return b.far[0][1].Queued() == 0 }, patience, time.Millisecond)
	require.NoError(t, syscall.Shutdown(int(to.first.fd), syscall.SHUT_WR))
	to.message([]byte("refused"))
	to.Push()
	to.Poll()
	b.until(func() bool { return to.failure != nil })
	assert.True(t, slices.EqualFunc(from.sent, to.got, bytes.Equal), "%d of 3 have arrived", len(to.got))
}

// A lane may wait long for its turn, with the last messages of a peer that has ended.
func TestARelayWhoseWriteFailsKeepsWhatHasArrived(t *testing.T) {
	h := newHub(t, 1, settings.Values{settings.TLS: "1"})
	here, there := h.endpoints[1].home, h.modules[1].endpoints[0].home
	here.wire.AwaitBytes(ahead)
	here.wire.AwaitBytes(1)
	before, _ := there.wire.Flow()
	const count = 8 // more than the relay can pass on
	want := h.got + count
	for range count {
		require.Eventually(t, func() bool { there.flush(); return there.unsent() == 0 }, patience, time.Millisecond)
		there.Reserve(maxMessage)
		there.Commit(1)
	}
	require.Eventually(t, func() bool {
		there.flush()
		flow, _ := there.wire.Flow()
		return there.unsent() == 0 && there.fd.Queued() == 0 && flow.Queued == 0 && flow.Acked-before.Acked > count*maxMessage
	}, patience, time.Millisecond)
	there.endpoint.lose(errHungUp)
	require.Eventually(t, func() bool {
		here.signal(signalPadding, 0)
		return here.wire.broke.Load() != nil
	}, patience, time.Millisecond)
	time.Sleep(drainTimeout + drainTimeout/5)
	h.until(func() bool { return len(h.lost) == 2 })
	assert.Equal(t, want, h.got)
}

func TestMalformedSignalsLoseThePeer(t *testing.T) {
	for _, word := range []uint32{
		signalPass.word(0), signalPass.word(2), signalMove.word(own - 1), signalPadding.word(alignment),
		signalAnswer.word(1), signalWelcome.word(0), (signalWelcome + 1).word(0),
	} {
		b := newBraid(t, 2)
		_, err := b.far[0][1].Write(binary.LittleEndian.AppendUint32(nil, word), nil)
		require.NoError(t, err)
		b.until(func() bool { return b.sides[1].failure != nil })
		assert.ErrorIs(t, b.sides[1].failure, btl.ErrProtocol, "%#x", word)
	}
}

func TestMeasuringAndPickingAllocateNothing(t *testing.T) {
	s := newBraid(t, 2).sides[0]
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		s.look(time.Now())
		s.review()
		s.pick(optional.AllLanes, maxPiece)
	}))
}

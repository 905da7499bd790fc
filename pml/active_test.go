package pml

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/settings"
)

const testID btl.Tag = 5

// A side is a process with real transports, which passes its active messages on to the test.
type side struct {
	*Layer
	t        *testing.T
	arrivals chan arrival
	closed   bool
}

type arrival struct {
	*Incoming
	header string
}

func newSide(t *testing.T, id btl.PeerID, values settings.Values) *side {
	process, err := bml.Open(bml.Config{Self: id, Ranks: 2, Host: "here", InProcess: true, Settings: values})
	require.NoError(t, err)
	s := &side{t: t, arrivals: make(chan arrival, 8)}
	s.Layer, err = New(process)
	require.NoError(t, err)
	s.HandleActive(testID, func(m *Incoming, header []byte) error {
		s.arrivals <- arrival{m, string(header)}
		return nil
	})
	process.Start(nil)
	t.Cleanup(s.close)
	return s
}

func (s *side) close() {
	if !s.closed {
		s.closed = true
		assert.NoError(s.t, s.process.Close())
	}
}

func (s *side) do(f func()) {
	s.process.Engine.Lock()
	defer s.process.Engine.Unlock()
	f()
	s.process.Engine.Push()
}

func (s *side) send(to *side, header string, data []byte) (r *Request) {
	s.do(func() { r = s.SendActive(to.process.Self, testID, []byte(header), data) })
	return r
}

func (s *side) next() arrival {
	select {
	case m := <-s.arrivals:
		return m
	case <-time.After(30 * time.Second):
		require.FailNow(s.t, "no message has come")
		return arrival{}
	}
}

func (s *side) part(m arrival, offset int, buf []byte) (r *Request) {
	s.do(func() { r = m.ReceivePart(offset, buf) })
	return r
}

func (s *side) wait(r *Request) (err error) {
	s.do(func() { _, err = r.Wait(context.Background(), r.Generation()) })
	return err
}

func (s *side) done(r *Request) (done bool) {
	s.do(func() { done = r.Done() })
	return done
}

// reach returns once the other side has handled all that s has sent.
func (s *side) reach(other *side) {
	r := s.send(other, "", nil)
	other.do(other.next().Close)
	require.NoError(s.t, s.wait(r))
}

func introduce(t *testing.T, a, b *side) {
	for s, other := range map[*side]*side{a: b, b: a} {
		s.do(func() {
			_, err := s.process.Introduce(other.process.Address())
			assert.NoError(t, err)
		})
	}
}

// eachPair runs f for every protocol and transport. Over self, the two sides are one. Neither may keep anything.
func eachPair(t *testing.T, f func(t *testing.T, from, to *side)) {
	transports := []string{"self", "tcp"}
	if runtime.GOOS == "linux" {
		transports = append(transports, "sm")
	}
	for _, transport := range transports {
		for _, how := range []protocols.Protocol{protocols.Auto, protocols.Get, protocols.Put, protocols.Pipeline} {
			t.Run(transport+","+how.String(), func(t *testing.T) {
				values := settings.Values{settings.BTL: transport, settings.Rendezvous: how.String()}
				from := newSide(t, 0, values)
				to := from
				if transport != "self" {
					to = newSide(t, 1, values)
				}
				introduce(t, from, to)
				f(t, from, to)
				for _, s := range []*side{from, to} {
					s.do(func() { assert.Zero(t, s.transfers.Len()+len(s.undecided)) })
				}
			})
		}
	}
}

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestAnActiveMessageIsReceivedWhole(t *testing.T) {
	data, header := randomBytes(200_001), string(randomBytes(MaxHeader))
	eachPair(t, func(t *testing.T, from, to *side) {
		for _, c := range []struct{ sent, room int }{{0, 0}, {1, 5}, {len(data), len(data)}, {len(data), 70_001}} {
			send, m := from.send(to, header, data[:c.sent]), to.next()
			assert.Equal(t, []any{btl.PeerID(0), c.sent, header}, []any{m.From(), m.Size(), m.header})
			got, stored := make([]byte, c.room+1), min(c.sent, c.room)
			var receive *Request
			to.do(func() { receive = m.Receive(got[:c.room]) })
			if err := to.wait(receive); c.sent > c.room {
				require.ErrorIs(t, err, ErrTruncated)
			} else {
				require.NoError(t, err)
			}
			require.NoError(t, from.wait(send))
			assert.True(t, bytes.Equal(data[:stored], got[:stored]) && got[stored] == 0, "%+v", c)
		}
		assert.ErrorIs(t, from.wait(from.send(to, header+"x", data)), btl.ErrRange)
	})
}

func TestAnActiveMessageIsReceivedInParts(t *testing.T) {
	// The last part takes two puts.
	cuts := []int{0, 1, 1, 4098, 70_001, 70_004, 70_005 + putPiece}
	data := randomBytes(cuts[len(cuts)-1])
	eachPair(t, func(t *testing.T, from, to *side) {
		for _, together := range []bool{false, true} {
			send, m, got := from.send(to, "", data), to.next(), make([]byte, len(data))
			assert.ErrorIs(t, to.wait(to.part(m, 1, got)), btl.ErrRange)
			var underWay []*Request
			for i := len(cuts) - 1; i > 0; i-- {
				if part := to.part(m, cuts[i-1], got[cuts[i-1]:cuts[i]]); together {
					underWay = append(underWay, part)
				} else {
					require.NoError(t, to.wait(part))
				}
			}
			assert.False(t, from.done(send), "only the receiver ends it")
			to.do(m.Close)
			require.NoError(t, from.wait(send))
			for _, part := range underWay {
				require.NoError(t, to.wait(part))
			}
			assert.True(t, bytes.Equal(data, got))
			assert.ErrorIs(t, to.wait(to.part(m, 0, got)), btl.ErrClosed)
		}
		from.do(func() {
			if p := from.peer(to.process.Self); p.forced != protocols.Auto {
				assert.Equal(t, []int64{2, 2 * int64(len(data))}, []int64{p.sent[p.forced].Ops, p.sent[p.forced].Bytes})
			}
		})
	})
}

func TestAnActiveMessageIsDeclinedOrLeft(t *testing.T) {
	data := randomBytes(100_000)
	eachPair(t, func(t *testing.T, from, to *side) {
		send := from.send(to, "", data)
		to.do(to.next().Decline)
		assert.ErrorIs(t, from.wait(send), ErrDeclined)

		send = from.send(to, "", data)
		to.do(to.next().Close)
		assert.NoError(t, from.wait(send))

		send, m := from.send(to, "", data), to.next()
		require.NoError(t, to.wait(to.part(m, 3, make([]byte, 50_000))))
		to.do(m.Decline)
		to.do(m.Close)
		assert.NoError(t, from.wait(send))
	})
}

func TestAnActiveMessageCanBeCancelledUntilItsFirstPart(t *testing.T) {
	data := randomBytes(100_000)
	eachPair(t, func(t *testing.T, from, to *side) {
		send, m, got := from.send(to, "", data), to.next(), make([]byte, len(data))
		from.do(func() { send.Cancel(context.Canceled) })
		assert.ErrorIs(t, from.wait(send), context.Canceled)
		to.do(func() { assert.True(t, m.Withdrawn()) })
		assert.Error(t, to.wait(to.part(m, 0, got)))
		to.do(m.Close)

		send, m = from.send(to, "", data), to.next()
		require.NoError(t, to.wait(to.part(m, 0, got[:50_001])))
		from.do(func() { send.Cancel(context.Canceled) })
		from.reach(to)
		require.NoError(t, to.wait(to.part(m, 50_001, got[50_001:])))
		to.do(m.Close)
		assert.NoError(t, from.wait(send))
		assert.True(t, bytes.Equal(data, got))
	})
}

func TestADeathBetweenPartsEndsTheOtherSide(t *testing.T) {
	data := randomBytes(16 << 20)
	begin := func(t *testing.T, from, to *side) (*Request, arrival, []byte) {
		send, m, got := from.send(to, "", data), to.next(), make([]byte, len(data))
		require.NoError(t, to.wait(to.part(m, 0, got[:50_001])))
		return send, m, got
	}
	t.Run("of the sender", func(t *testing.T) {
		eachPair(t, func(t *testing.T, from, to *side) {
			send, m, got := begin(t, from, to)
			from.close()
			assert.Error(t, from.wait(send))
			assert.Error(t, to.wait(to.part(m, 50_001, got[50_001:])))
			to.do(m.Close)
		})
	})
	t.Run("of the receiver", func(t *testing.T) {
		eachPair(t, func(t *testing.T, from, to *side) {
			send, m, got := begin(t, from, to)
			part := to.part(m, 50_001, got[50_001:])
			to.close()
			assert.True(t, to.done(part))
			assert.Error(t, from.wait(send))
		})
	})
}

func encodeWords(words ...uint64) []byte {
	b, _ := binary.Append(nil, binary.LittleEndian, words)
	return b
}

func TestAMalformedRTSIsAProtocolError(t *testing.T) {
	l := newRig(t, 2, 1<<20, 0, 1).layers[0]
	l.HandleActive(testID, func(*Incoming, []byte) error { return nil })
	rts := func(id, size uint64, op opcode, detail uint8, keySize uint16, rest int) []byte {
		return append(binary.LittleEndian.AppendUint16(append(encodeWords(id, size), byte(op), detail), keySize), make([]byte, rest)...)
	}
	const known = uint8(testID)
	require.NoError(t, l.handleReadyToSend(1, rts(1, 8, activeOpcode, known, 2, 2)))
	for name, msg := range map[string][]byte{
		"short":            rts(2, 8, activeOpcode, known, 0, 0)[:readySize-1],
		"no id":            rts(0, 8, activeOpcode, known, 0, 0),
		"an id in use":     rts(1, 8, activeOpcode, known, 0, 0),
		"negative size":    rts(2, math.MaxUint64, activeOpcode, known, 0, 0),
		"unknown opcode":   rts(2, 8, activeOpcode+1, 0, 0, envelopeSize),
		"unknown handler":  rts(2, 8, activeOpcode, known+1, 0, 0),
		"key past the end": rts(2, 8, activeOpcode, known, 9, 8),
		"long key":         rts(2, 8, activeOpcode, known, btl.MaxTransportKey+1, btl.MaxTransportKey+1),
		"long header":      rts(2, 8, activeOpcode, known, 0, MaxHeader+1),
		"short envelope":   rts(2, 8, taggedOpcode, 0, 1, envelopeSize),
		"unknown terms":    rts(2, 8, taggedOpcode, uint8(prepaid+1), 0, envelopeSize),
		"large offer":      rts(2, maxOffer+1, taggedOpcode, uint8(onLoan), 0, envelopeSize),
	} {
		assert.ErrorIs(t, l.handleReadyToSend(1, msg), btl.ErrProtocol, name)
	}
}

func TestAMalformedAnswerIsAProtocolError(t *testing.T) {
	r := newRig(t, 2, 1<<20, 0, 1)
	sender, receiver := r.layers[0], r.layers[1]
	var part *Request
	receiver.HandleActive(testID, func(m *Incoming, _ []byte) error {
		part = m.ReceivePart(10, make([]byte, 20))
		return nil
	})
	type answer struct {
		kind           controlKind
		offset, length uint64
	}
	refuses := func(to *Request, answers ...answer) {
		t.Helper()
		for _, a := range answers {
			assert.ErrorIs(t, to.layer.handleControl(to.peer, encodeWords(uint64(a.kind), to.id, 1, a.offset, a.length, 0)), btl.ErrProtocol, "%+v", a)
		}
	}
	always := []answer{
		{readyForPart, 99, 2}, {readyForPart, 101, 0}, {readyForPart, 0, 101}, {readyForPart, math.MaxInt64, math.MaxInt64},
		{readyForPart, math.MaxUint64, 1}, {readyToReceive, 1, 1}, {readyToReceive, 0, 101}, {ackToSend, 0, 101}, {ackToPut, 0, 21}, {declined + 1, 0, 0},
	}
	send := sender.SendActive(1, testID, nil, make([]byte, 100))
	refuses(send, always...)
	require.True(t, r.deliver(r.wires[0]))
	refuses(part, slices.Concat(always, []answer{{readyForPart, 0, 1}, {ackToSend, 0, 0}, {ackToPut, 10, 1}, {declined, 0, 0}})...)

	r.capacity = 0 // so that the part stays under way
	require.True(t, r.deliver(r.wires[1]))
	refuses(send, slices.Concat(always, []answer{{readyToReceive, 0, 1}, {ackToSend, 0, 0}, {withdrawn, 0, 0}, {declined, 0, 0}})...)

	require.NoError(t, sender.handleControl(1, encodeWords(uint64(abort), send.id, 0, 0, 0, 0)))
	assert.False(t, send.Done(), "the transport still has its buffer")
	r.capacity = 1
	r.settle()
	_, err := send.Result()
	assert.ErrorIs(t, err, errAborted)
}

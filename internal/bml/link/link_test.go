package link

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/bml/topo"
)

// A meteredEndpoint takes as many messages as it has room for, and records their tags.
type meteredEndpoint struct {
	room int
	sent []btl.Tag
}

func (e *meteredEndpoint) Reserve(n int) []byte {
	if e.room == 0 {
		return nil
	}
	e.room--
	return make([]byte, n)
}

func (e *meteredEndpoint) Commit(tag btl.Tag) { e.sent = append(e.sent, tag) }

const (
	message btl.Tag = iota
	put
	send
)

func newSet(maxMessage int) *Set {
	s := NewSet(func() {})
	s.Configure(protocols.Transport{Caps: btl.Caps{MaxMessage: maxMessage}}, topo.Devices{})
	return s
}

// trickle lets n messages through, one at a time, and returns their tags.
func trickle(n int, queue func(*Link)) []btl.Tag {
	ep, s := new(meteredEndpoint), newSet(btl.MinMessage)
	queue(s.To(0, ep))
	for range n {
		ep.room = 1
		s.Pump()
	}
	return ep.sent
}

func TestAPutDoesNotWaitForALargeSend(t *testing.T) {
	assert.Equal(t, []btl.Tag{put, send}, trickle(2, func(l *Link) {
		l.Stream(Transfer{Tag: send, Data: make([]byte, 8*btl.MinMessage)})
		l.Stream(Transfer{Class: OneSided, Tag: put})
	}))
}

func TestMessagesAndPutsTakeTurns(t *testing.T) {
	assert.Equal(t, []btl.Tag{message, put, message, put}, trickle(4, func(l *Link) {
		for range 8 {
			l.Send(message, nil)
			l.Stream(Transfer{Class: OneSided, Tag: put})
		}
	}))
}

func TestRendezvousDataNeverOvertakesAnEarlierMessage(t *testing.T) {
	assert.Equal(t, []btl.Tag{message, message, send}, trickle(3, func(l *Link) {
		l.Send(message, nil)
		l.Send(message, nil)
		l.Stream(Transfer{Tag: send})
	}))
}

func TestAFloodOfPutsDoesNotHoldUpALargeSend(t *testing.T) {
	assert.Equal(t, []btl.Tag{put, send, put, send}, trickle(4, func(l *Link) {
		l.Stream(Transfer{Tag: send, Data: make([]byte, 8*btl.MinMessage)})
		for range 8 {
			l.Stream(Transfer{Class: OneSided, Tag: put})
		}
	}))
}

func TestAFloodOfLaterMessagesDoesNotHoldUpALargeSend(t *testing.T) {
	assert.Equal(t, []btl.Tag{message, send, message, send}, trickle(4, func(l *Link) {
		l.Stream(Transfer{Tag: send, Data: make([]byte, 8*btl.MinMessage)})
		for range 8 {
			l.Send(message, nil)
		}
	}))
}

// A byteEndpoint has room for a number of bytes.
type byteEndpoint struct{ room int }

func (e *byteEndpoint) Reserve(n int) []byte {
	if n > e.room {
		return nil
	}
	e.room -= n
	return make([]byte, n)
}

func (*byteEndpoint) Commit(btl.Tag) {}

func TestSmallItemsLeaveRoomForALargePiece(t *testing.T) {
	const piece, pieces = 32 << 10, 4
	small := make([]byte, 1<<10)
	for name, sendSmall := range map[string]func(*Link) (taken bool){
		"messages": func(l *Link) bool {
			l.Send(message, small)
			return l.Idle()
		},
		"puts": func(l *Link) bool {
			put := new(progress.Counter)
			put.Add(1)
			l.Stream(Transfer{Class: OneSided, Data: small, Done: put})
			return put.Done()
		},
	} {
		t.Run(name, func(t *testing.T) {
			ep, s, large := new(byteEndpoint), newSet(btl.PieceHeader+piece), new(progress.Counter)
			large.Add(1)
			l := s.To(0, ep)
			l.Stream(Transfer{Data: make([]byte, pieces*piece), Done: large})
			for range 8 * pieces {
				ep.room += piece / 2
				s.Pump()
				for taken := true; taken; {
					taken = sendSmall(l)
				}
			}
			assert.True(t, large.Done())
		})
	}
}

package board

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/internal/sys/shm"
)

// newBoards returns each member's view of one board, and a channel for each that its bell feeds.
func newBoards(t *testing.T, members int) (boards []*Board, woken []chan struct{}) {
	segment, err := shm.Create("board", Size(members))
	require.NoError(t, err)
	defer shm.Unmap(segment.Bytes)
	defer segment.CloseFile()
	for self := range members {
		mapped, err := shm.Map(segment.File, Size(members))
		require.NoError(t, err)
		bell, rung := new(Bell), make(chan struct{})
		require.NoError(t, bell.Open(func() {
			select {
			case rung <- struct{}{}:
			case <-t.Context().Done():
			}
		}, false))
		b := New(mapped, members, self, bell)
		t.Cleanup(func() {
			b.Close()
			bell.Close()
		})
		boards, woken = append(boards, b), append(woken, rung)
	}
	return boards, woken
}

// A writer that runs as far ahead as it may, with any two rounds open, neither overwrites what is unread nor gets stuck.
func TestAWriterNeverOvertakesItsReaders(t *testing.T) {
	const rounds = 3000
	r := rand.New(rand.NewPCG(1, 1))
	sizes := make([]int, rounds)
	for i := range sizes {
		sizes[i] = []int{0, cellData, cellData + 1, r.IntN(MaxPost), MaxPost}[r.IntN(2+i/200%4)]
	}
	content := func(round int) []byte { return bytes.Repeat([]byte{byte(round)}, sizes[round]) }
	boards, _ := newBoards(t, 3)
	writer, written, read := boards[0], 0, []int{0, 0}
	for min(read[0], read[1]) < rounds {
		for ; written < rounds; written++ {
			if _, ok := writer.OpenToPost(sizes[written]); !ok {
				break
			}
			copy(writer.Data(0, 0), content(written))
			writer.Post(Label{Detail: uint64(written)})
		}
		require.GreaterOrEqual(t, written, min(min(read[0], read[1])+2, rounds))
		i := r.IntN(2)
		if reader, round := boards[1+i], read[i]; round < written {
			reader.Open()
			label, posted := reader.Posted(0)
			require.True(t, posted)
			require.Equal(t, uint64(round), label.Detail)
			require.True(t, bytes.Equal(content(round), reader.Data(0, 0)[:sizes[round]]), "round %d", round)
			reader.Release()
			read[i]++
		}
	}
}

// They are more than the kernel lets one socket have unread datagrams for.
func TestAPostWakesAllWhoWaitForIt(t *testing.T) {
	const members = 400
	boards, woken := newBoards(t, members)
	for _, b := range boards[1:] {
		b.Open()
		b.Arm(0)
		_, posted := b.Posted(0)
		assert.False(t, posted)
	}
	boards[0].OpenToPost(0)
	boards[0].Post(Label{})
	for member := 1; member < members; member++ {
		<-woken[member]
		_, posted := boards[member].Posted(0)
		assert.True(t, posted)
	}
}

// A ring that the kernel refuses takes a goroutine, so those for a rank that is too busy to listen must not pile up.
func TestABellThatIsNotHeardIsNotRungAgain(t *testing.T) {
	boards, woken := newBoards(t, 2)
	writer, reader := boards[0], boards[1]
	round := func() {
		reader.Open()
		reader.Arm(0)
		_, ok := writer.OpenToPost(0)
		require.True(t, ok)
		writer.Post(Label{})
		reader.Release()
	}
	assert.Zero(t, testing.AllocsPerRun(2000, round))
	for range 100 {
		<-woken[1]
		round()
	}
}

func TestBellsOfOneProcessRingUntilClosed(t *testing.T) {
	var ringer, sleeper Bell
	rings := 0
	require.NoError(t, ringer.Open(func() { t.Error("the wrong bell rang") }, true))
	defer ringer.Close()
	require.NoError(t, sleeper.Open(func() { rings++ }, true))
	assert.Nil(t, sleeper.conn)
	ringer.ring(sleeper.name, 0)
	ringer.ring(sleeper.name, 0)
	sleeper.Close()
	ringer.ring(sleeper.name, 0)
	assert.Equal(t, 2, rings)
}

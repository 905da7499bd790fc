package pml

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// FuzzMessages sends one arbitrary message to a process with a receive posted and two sends announced.
// Nothing but the receive's buffer may change, and closing the process must end all three.
func FuzzMessages(f *testing.F) {
	words := func(w ...uint64) []byte {
		b, _ := binary.Append(nil, binary.LittleEndian, w)
		return b
	}
	const transfer = 1 << 32
	envelope := words(7, 1, 0, 0)[:envelopeSize]
	f.Add(uint8(0), slices.Concat(envelope, []byte("data")))
	for how := range byte(prepaid + 1) {
		f.Add(uint8(1), slices.Concat(words(transfer, 100), []byte{0, how, 0, 0}, envelope))
		f.Add(uint8(1), slices.Concat(words(transfer, 100), []byte{0, how, 0, 0}, words(7, 9, 0, 0)[:envelopeSize]))
		f.Add(uint8(1), slices.Concat(words(transfer, 100), []byte{1, how, 2, 0}, envelope))
	}
	for kind := readyToReceive; kind <= declined; kind++ {
		f.Add(uint8(2), slices.Concat(words(uint64(kind), transfer, transfer, 0, 8, 0), envelope))
		f.Add(uint8(2), words(uint64(kind), transfer+1, transfer, 3, 8, 3))
	}
	f.Add(uint8(3), words(transfer, 0, 1))
	f.Add(uint8(4), words(7, 0, 1))
	f.Fuzz(func(t *testing.T, tag uint8, msg []byte) {
		process, err := bml.Open(bml.Config{Ranks: 1, Settings: settings.Values{settings.BTL: "self"}})
		require.NoError(t, err)
		layer, err := New(process)
		require.NoError(t, err)
		guarded := make([]byte, 64)
		layer.HandleActive(1, func(m *Incoming, _ []byte) error {
			m.ReceivePart(1, guarded[16:32])
			m.Close()
			return nil
		})
		layer.HandleActive(2, func(*Incoming, []byte) error { return nil })
		process.Start(nil)

		process.Engine.Lock()
		c := layer.Context(7)
		receive := c.Receive(0, Pattern{Tag: 1}, guarded[16:32])
		send, err := c.SendSync(0, Envelope{Tag: 2}, guarded[48:])
		active := layer.SendActive(0, 2, nil, guarded[48:])
		process.Peer(0).Send(tags.Eager+btl.Tag(tag%5), msg[:min(len(msg), btl.MinMessage)])
		for range 8 {
			process.Engine.Poll()
		}
		process.Engine.Unlock()
		require.NoError(t, err)
		require.NoError(t, process.Close())
		assert.True(t, receive.Done() && send.Done() && active.Done())
		assert.Equal(t, make([]byte, 48), slices.Concat(guarded[:16], guarded[32:]))
	})
}

package wire

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/datatype"
	"github.com/gorun-hpc/mpi/pml"
)

// bytesOf reads hexadecimal bytes, in which "-" stands for a zero word.
func bytesOf(text string) []byte {
	b, err := hex.DecodeString(strings.NewReplacer(" ", "", "-", "0000000000000000").Replace(text))
	if err != nil {
		panic(err)
	}
	return b
}

var commands = map[string]Command{
	"- 0700000000000000 - 0200000000000000 - - - aabb": {Type: ClientInit, ID: 7, Address: []byte{0xaa, 0xbb}},
	"0100000000000000 - 0100000000000000 - - - - aa":   {Type: QueueCreate, Address: []byte{0xaa}},
	"0200000000000000 0500000000000000 - - - - -":      {Type: QueueDestroy, ID: 5},
	"0300000000000000 0010000000000000 4000000000000000 - 0200000000000000 - 0100000000000000 aabb cc": {
		Type: RegionRegister, Base: 0x1000, Length: 64, Key: []byte{0xaa, 0xbb}, Handle: []byte{0xcc},
	},
	"0400000000000000 0900000000000000 - - - - -": {Type: RegionDeregister, ID: 9},
	"0101000000000000 0100000000000000 0200000000000000 0300000000000000 0400000000000000 0500000000000000 0100000000000000": {
		Type: TailRewind, Tail: Tail{1, 2, 3}, Target: 4, From: 5, OnlyFrom: true,
	},
}

var notifications = map[string]Notification{
	"- - 0200000000000000 aabb":           {ClientInit, 0, []byte{0xaa, 0xbb}},
	"0100000000000000 0300000000000000 -": {QueueCreate, 3, []byte{}},
	"0300000000000000 0900000000000000 -": {RegionRegister, 9, []byte{}},
}

var requests = map[string]Request{
	"0700000000000000 00000000 01000000 2a00000000000000": {Client: 7, Op: Flush, Flags: Fence, Count: 42, Payload: []byte{}},
	"0700000000000000 01000000 00000000 0810000000000000 0200000000000000 0300000000000000 aabb": {
		Client: 7, Op: Append, Tail: Tail{0x1008, 2, 3}, Payload: []byte{0xaa, 0xbb},
	},
	"0700000000000000 02000000 00000000 0200000000000000" + iovBytes: {Client: 7, Op: Scatter, Count: 2, Payload: bytesOf(iovBytes)},
	"0700000000000000 00010000 02050000 0810000000000000 0200000000000000 0300000000000000 0100000000000000 aa 0100": {
		Client: 7, Op: PackedAppend, Flags: WantCredit, Stream: 5, Tail: Tail{0x1008, 2, 3}, Count: 1, Payload: []byte{0xaa, 1, 0},
	},
}

// The second item starts unaligned.
const iovBytes = "0010000000000000 0300000000000000 0300 000000000000 aabbcc 0020000000000000 0400000000000000 0100 000000000000 dd"

var replies = map[string]Reply{
	"00000000 2a00000000000000": {Kind: Flushed, ID: 42},
	"02010000 0100000000000000 05000000 0300000000000000 - - 0700000000000000": {
		Kind: Refused, ID: uint64(Append), Stream: 5, Status: StatusOf(btl.ErrRange), Client: 7,
	},
}

var tagCommands = map[string]TagCommand{
	"- 0900000000000000 0300000000000000 0010000000000000 4000000000000000 - - 0100000000000000 0300000000000000 aa bbcc": {
		Type: MemoryMap, Context: 9, Buffer: 0x1000, Count: 64, Key: []byte{0xaa}, Handle: []byte{0xbb, 0xcc},
	},
	"0100000000000000 0900000000000000 0400000000000000 - 0200000000000000 1100000000000080 - 0600000000000000 - aabb": {
		Type: TagSend, Context: 9, Worker: 4, Count: 2, Tag: 1<<63 | 0x11, Mailbox: 6, Data: []byte{0xaa, 0xbb},
	},
	"0200000000000000 0900000000000000 0010000000000000 0800000000000000 1100000000000000 ff000000000000ff 0500000000000000 - -": {
		Type: TagReceive, Context: 9, Buffer: 0x1000, Count: 8, Tag: 0x11, Mask: 0xff000000000000ff, Mapping: 5,
	},
}

var tagNotifications = map[string]TagNotification{
	// Upstream gives this one the type of a send.
	"- 0900000000000000 0500000000000000 - - -":                {Type: MemoryMap, Context: 9, Mapping: 5},
	"0100000000000000 0900000000000000 f000000000000000 - - -": {Type: TagSend, Context: 9, Status: UCXStatus(ErrCancelled)},
	"0200000000000000 0900000000000000 0100000000000000 0200000000000000 1100000000000000 f700000000000000 aabb": {
		Type: TagReceive, Context: 9, Count: 2, Tag: 0x11, Status: UCXStatus(pml.ErrTruncated), Data: []byte{0xaa, 0xbb},
	},
}

// A codec is one format, with its examples.
type codec[T any] struct {
	examples map[string]T
	encode   func(T) []byte
	decode   func([]byte) (T, error)
}

var (
	commandCodec      = codec[Command]{commands, func(c Command) []byte { return c.Append(nil) }, ParseCommand}
	notificationCodec = codec[Notification]{notifications, func(n Notification) []byte { return n.Append(nil) }, ParseNotification}
	tagCommandCodec   = codec[TagCommand]{tagCommands, func(c TagCommand) []byte { return c.Append(nil) }, ParseTagCommand}
	tagNoticeCodec    = codec[TagNotification]{tagNotifications, func(n TagNotification) []byte { return n.Append(nil) }, ParseTagNotification}
	replyCodec        = codec[Reply]{replies, func(r Reply) []byte {
		b := make([]byte, r.Size())
		r.Put(b)
		return b
	}, ParseReply}
	requestCodec = codec[Request]{requests, func(r Request) []byte {
		b := make([]byte, r.Op.HeaderSize())
		r.PutHeader(b)
		return append(b, r.Payload...)
	}, func(b []byte) (r Request, err error) { err = r.Parse(b); return r, err }}
	envelopeCodec = codec[Envelope]{
		map[string]Envelope{"0100000000000000 0200000000000000 02000000 03000000": {1, 2, PluginTag, 3}},
		func(e Envelope) []byte { return e.Append(nil) },
		func(b []byte) (Envelope, error) { e, _, err := ParseEnvelope(b); return e, err },
	}
)

func (c codec[T]) test(t *testing.T) {
	for text, value := range c.examples {
		assert.Equal(t, bytesOf(text), c.encode(value))
		got, err := c.decode(bytesOf(text))
		require.NoError(t, err, text)
		assert.Equal(t, value, got)
		_, err = c.decode(bytesOf(text)[:11])
		assert.ErrorIs(t, err, btl.ErrProtocol)
	}
}

func TestLayouts(t *testing.T) {
	t.Run("envelopes", envelopeCodec.test)
	t.Run("commands", commandCodec.test)
	t.Run("notifications", notificationCodec.test)
	t.Run("requests", requestCodec.test)
	t.Run("replies", replyCodec.test)
	t.Run("tag commands", tagCommandCodec.test)
	t.Run("tag notifications", tagNoticeCodec.test)
}

func TestScatterItems(t *testing.T) {
	items := []IOV{{0x1000, 3, []byte{0xaa, 0xbb, 0xcc}}, {0x2000, 4, []byte{0xdd}}}
	assert.Equal(t, bytesOf(iovBytes), items[1].Append(items[0].Append(nil)))

	// Upstream leaves the padding as it finds it.
	r := Request{Count: 2, Payload: bytesOf(strings.ReplaceAll(iovBytes, " 000000000000 ", " ffffffffffff "))}
	got, err := r.IOVs(nil)
	require.NoError(t, err)
	assert.Equal(t, items, got)
}

func TestStatusesKeepTheirNumbers(t *testing.T) {
	for number, err := range map[Status]error{0: nil, 2: btl.ErrProtocol, 3: btl.ErrRange, 11: ErrUnknownOperation, 17: ErrFull, 22: btl.ErrClosed} {
		assert.Equal(t, number, StatusOf(err))
		assert.Equal(t, err, number.Err())
	}
	assert.Equal(t, Status(3), StatusOf(fmt.Errorf("%w: with details", btl.ErrRange)))
	assert.Error(t, Status(1000).Err())
}

func TestAStatusKeepsMemoryInUseBesideItsError(t *testing.T) {
	both := StatusOf(errors.Join(btl.ErrPeerFailed, btl.ErrMemoryInUse))
	assert.Equal(t, Status(0x8000_0005), both)
	assert.ErrorIs(t, both.Err(), btl.ErrPeerFailed)
	assert.ErrorIs(t, both.Err(), btl.ErrMemoryInUse)
	assert.EqualError(t, StatusOf(btl.ErrMemoryInUse).Err(), btl.ErrMemoryInUse.Error())
}

// fuzz checks that whatever decodes keeps its meaning when it is encoded again.
func (c codec[T]) fuzz(f *testing.F, more func(*testing.T, T)) {
	for text := range c.examples {
		f.Add(bytesOf(text))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		value, err := c.decode(b)
		if err != nil {
			return
		}
		encoded := c.encode(value)
		again, err := c.decode(encoded)
		require.NoError(t, err)
		require.Equal(t, encoded, c.encode(again))
		require.LessOrEqual(t, len(encoded), len(b))
		if more != nil {
			more(t, value)
		}
	})
}

func FuzzEnvelope(f *testing.F)        { envelopeCodec.fuzz(f, nil) }
func FuzzCommand(f *testing.F)         { commandCodec.fuzz(f, nil) }
func FuzzNotification(f *testing.F)    { notificationCodec.fuzz(f, nil) }
func FuzzReply(f *testing.F)           { replyCodec.fuzz(f, nil) }
func FuzzTagCommand(f *testing.F)      { tagCommandCodec.fuzz(f, nil) }
func FuzzTagNotification(f *testing.F) { tagNoticeCodec.fuzz(f, nil) }

func FuzzRequest(f *testing.F) {
	f.Add(requestCodec.encode(Request{Op: PackedScatter, Update: datatype.Update{Op: datatype.Sum, Kind: datatype.Int64, Size: 8}, Payload: make([]byte, 16)}))
	requestCodec.fuzz(f, func(t *testing.T, r Request) {
		if items, err := r.IOVs(nil); err == nil {
			require.Len(t, items, int(r.Count))
		}
		if data, lengths, err := r.Records(); err == nil {
			_, size := Fitting(lengths, len(data))
			require.LessOrEqual(t, size, len(data))
		}
	})
}

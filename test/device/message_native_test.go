package device_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/device"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/testenv/testdevice"
)

// A card is tcp with puts and gets of its own, which reach ROCm's memory by the device's copies, within this process.
type card struct {
	btl.Module
	// direct counts the bytes that operations have moved from or to a local buffer on a device.
	direct int
	// blind makes every key unreachable.
	blind bool
	// intercept, if not nil, takes the place of the next get.
	intercept func(dst []byte, done btl.Completion)
}

const (
	cardAlignment = 4
	cardShortPut  = 64
)

var (
	cardRegions sync.Map
	cardKeys    atomic.Uint64
)

func init() {
	btl.Register(btl.Factory{Name: "card", Exclusivity: 510, Reach: btl.AnyHost, Open: func(cfg btl.Config) (btl.Module, error) {
		if !cfg.Requested {
			return nil, btl.ErrUnavailable
		}
		all := btl.Factories()
		m, err := all[slices.IndexFunc(all, func(f btl.Factory) bool { return f.Name == "tcp" })].Open(cfg)
		return &card{Module: m}, err
	}})
}

func cardOf(s *station) *card { return s.Transports()[0].Module.Module.(*card) }

func (c *card) Caps() btl.Caps {
	caps := c.Module.Caps()
	caps.Put, caps.Get, caps.DirectFrom, caps.Kinds = btl.Native, btl.Native, 1, btl.KindsOf(btl.ROCmMemory)
	caps.ShortPut, caps.PutAlignment, caps.GetAlignment = cardShortPut, cardAlignment, cardAlignment
	return caps
}

type cardKey uint64

func (k cardKey) Key() []byte { return binary.LittleEndian.AppendUint64(nil, uint64(k)) }
func (k cardKey) Close()      { cardRegions.Delete(k) }

func (c *card) Register(mem btl.Memory) (btl.Registration, error) {
	if _, kind := device.Of(mem.Bytes); kind != mem.Kind || kind != btl.HostMemory && kind != btl.ROCmMemory {
		panic(fmt.Sprintf("%v memory is registered as %v", kind, mem.Kind))
	}
	key := cardKey(cardKeys.Add(1))
	cardRegions.Store(key, mem.Bytes)
	return key, nil
}

func (c *card) Resolve(_ btl.Peer, key []byte) (btl.Remote, error) {
	region, ok := cardRegions.Load(cardKey(binary.LittleEndian.Uint64(key)))
	if !ok || c.blind {
		return nil, btl.ErrUnreachable
	}
	return cardRemote{c, region.([]byte)}, nil
}

type cardRemote struct {
	card   *card
	region []byte
}

func (cardRemote) Close()                    {}
func (cardRemote) Flush(done btl.Completion) { done.Complete(nil) }

func (r cardRemote) count(local []byte, short bool) {
	if _, kind := device.Of(local); kind == btl.ROCmMemory && !short {
		r.card.direct += len(local)
	} else if kind != btl.HostMemory {
		panic(fmt.Sprintf("the card cannot take %d bytes of %v memory", len(local), kind))
	}
}

func (r cardRemote) Put(src []byte, offset int, done btl.Completion) {
	r.count(src, len(src) <= cardShortPut)
	done.Complete(device.Copy(r.region[offset:][:len(src)], src))
}

func (r cardRemote) Get(dst []byte, offset int, done btl.Completion) {
	if intercept := r.card.intercept; intercept != nil {
		r.card.intercept = nil
		intercept(dst, done)
		return
	}
	r.count(dst, false)
	done.Complete(device.Copy(dst, r.region[offset:][:len(dst)]))
}

func TestMessagesHandThePointerToATransportThatHasTheKind(t *testing.T) {
	t.Parallel()
	const size = 128 << 10
	for _, c := range []struct {
		name, how string
		kind      btl.MemoryKind
		blind     bool
		// offset is that of both buffers. direct is what each card is to have moved, and staged which end pins a pool.
		offset, size int
		direct       [2]int
		staged       [2]bool
	}{
		{name: "get", how: "auto", size: size, direct: [2]int{0, size}},
		{name: "forced get", how: "get", size: size, direct: [2]int{0, size}},
		{name: "put", how: "put", size: size, direct: [2]int{size, 0}},
		{name: "eager", how: "auto", size: 1000},
		{name: "pipeline", how: "pipeline", size: size, staged: [2]bool{true, true}},
		{name: "another kind", how: "auto", kind: btl.ROCmManagedMemory, size: size, staged: [2]bool{true, true}},
		{name: "unaligned address", how: "auto", offset: 1, size: size, staged: [2]bool{true, true}},
		{name: "unreachable", how: "auto", blind: true, size: size, staged: [2]bool{true, true}},
	} {
		t.Run(c.name, func(t *testing.T) {
			pair := newStations(t, "card", c.how, smallPool, max(c.kind, btl.ROCmMemory))
			var bufs [2][]byte
			for i, s := range pair {
				s.do(func() { cardOf(s).blind = c.blind })
				bufs[i] = upload(t, s.d, pattern(c.offset+c.size, byte(i)))[c.offset:]
			}
			pass(pair, bufs[0], bufs[1])
			for i, s := range pair {
				s.do(func() { assert.Equal(t, c.direct[i], cardOf(s).direct) })
				assert.Equal(t, c.staged[i], s.d.Pinned() > 0)
				s.checkPool(bufs[i])
			}
		})
	}
}

// Odd lengths, and the short last part of a receiver that is staged, are not for the card's own operations.
func TestMessagesBetweenMemoryThatATransportReachesAndOther(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"auto", "get", "put"} {
		t.Run(how, func(t *testing.T) {
			pair := newStations(t, "card", how, smallPool, btl.ROCmMemory)
			other := &testdevice.Device{Name: "other", Kind: btl.ROCmManagedMemory}
			place := func(where, end int, data []byte) []byte {
				if d := []device.Device{nil, pair[end].d, other}[where]; d != nil {
					return upload(t, d, data)
				}
				return data
			}
			for _, size := range []int{128<<10 + 8, 128<<10 + 2001} {
				for where := 1; where < 9; where++ {
					pass(pair, place(where/3, 0, pattern(size, 1)), place(where%3, 1, make([]byte, size)))
				}
			}
		})
	}
}

func TestAPieceThatAPeerMayStillWriteIsNotReused(t *testing.T) {
	t.Parallel()
	pair := newStations(t, "card", "auto", smallestPool, btl.ROCmManagedMemory)
	to, out := pair[1], pattern(72<<10, 1)
	in := upload(t, to.d, make([]byte, len(out)))
	var lost []byte
	to.do(func() {
		cardOf(to).intercept = func(dst []byte, done btl.Completion) {
			lost = dst
			done.Complete(errors.Join(errMessageFault, btl.ErrMemoryInUse))
		}
	})
	sending := pair[0].send(out)
	assert.ErrorIs(t, to.wait(to.receive(in)), errMessageFault)
	assert.Error(t, pair[0].wait(sending))
	to.d.BeforeCopy(func(_, src []byte) error {
		assert.False(t, raw.Overlap(src, lost))
		return nil
	})
	pass(pair, out, in)
	to.close()
	clear(lost) // which would fault if Close had unmapped it
}

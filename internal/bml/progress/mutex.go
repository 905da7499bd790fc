package progress

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A mutex costs one atomic instruction when nobody contends, where a sync.Mutex costs
// two, and those two are most of what a small append costs. Its Unlock is a plain store.
type mutex struct {
	held atomic.Uint32
	// contenders counts the goroutines that wait for the lock, for which a poller makes way.
	contenders atomic.Int32
	// They queue on turn. The first spins, and if that takes long sets asleep and waits on freed.
	turn   sync.Mutex
	asleep atomic.Bool
	freed  chan struct{}
	nap    *time.Timer
	// cooperative is the policy's: the holder may need the contender's P.
	cooperative bool
}

const (
	lockSpins  = 200
	lockYields = 4
	// Unlock's load may pass its store, so in principle it can miss a goroutine
	// just falling asleep. That one looks again after lockNap.
	lockNap = time.Millisecond
)

func (m *mutex) init() {
	m.freed, m.nap = make(chan struct{}, 1), time.NewTimer(time.Hour)
	m.nap.Stop()
}

// TryLock takes the lock if it is free.
func (m *mutex) TryLock() bool { return m.held.CompareAndSwap(0, 1) }

// Lock takes the lock.
func (m *mutex) Lock() {
	if !m.held.CompareAndSwap(0, 1) {
		m.contend()
	}
}

// Unlock releases the lock.
func (m *mutex) Unlock() {
	raw.StoreRelease(&m.held, 0)
	if m.asleep.Load() {
		m.rouse()
	}
}

func (m *mutex) contend() {
	m.contenders.Add(1)
	m.turn.Lock()
	if !m.cooperative {
		m.giveWay()
	}
	for round := 0; !m.spin(); round++ {
		if round < lockYields {
			m.giveWay()
			continue
		}
		m.asleep.Store(true)
		if m.spin() {
			break
		}
		m.nap.Reset(lockNap)
		select {
		case <-m.freed:
		case <-m.nap.C:
		}
		m.nap.Stop()
	}
	m.asleep.Store(false)
	m.turn.Unlock()
	m.contenders.Add(-1)
}

// giveWay offers the core, because the holder is often in a burst of calls, and two
// goroutines that take turns call by call are slower than one after the other.
func (m *mutex) giveWay() {
	if m.cooperative {
		runtime.Gosched()
	} else {
		yieldCore()
	}
}

func (m *mutex) spin() bool {
	for range lockSpins {
		if m.held.Load() == 0 && m.TryLock() {
			return true
		}
	}
	return false
}

//go:noinline
func (m *mutex) rouse() {
	if m.asleep.CompareAndSwap(true, false) {
		select {
		case m.freed <- struct{}{}:
		default:
		}
	}
}

package progress

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gorun-hpc/mpi/internal/sys/raw"
)

// A mutex is a lock whose Unlock is a plain store. Without contention it costs one atomic instruction where a
// sync.Mutex costs two, and those instructions are most of the cost of a small append.
type mutex struct {
	held atomic.Uint32
	// contenders counts the goroutines that wait for the lock, for which a poller makes way.
	contenders atomic.Int32
	// The contenders queue on turn. The first of them spins, and if that takes long it sets asleep and waits on freed.
	turn    sync.Mutex
	asleep  atomic.Bool
	freed   chan struct{}
	recheck *time.Timer
	// cooperative says that the goroutine that another waits for may need that one's P.
	cooperative bool
}

const (
	lockSpins  = 200
	lockYields = 4
	// The CPU may perform Unlock's load before its store, so Unlock can miss a goroutine that is just falling asleep.
	// That goroutine therefore tries again after lockRecheck.
	lockRecheck = time.Millisecond
)

func (m *mutex) init() {
	m.freed, m.recheck = make(chan struct{}, 1), time.NewTimer(time.Hour)
	m.recheck.Stop()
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
		m.wakeContender()
	}
}

func (m *mutex) contend() {
	m.contenders.Add(1)
	m.turn.Lock()
	if !m.cooperative {
		m.yield()
	}
	for round := 0; !m.spin(); round++ {
		if round < lockYields {
			m.yield()
			continue
		}
		m.asleep.Store(true)
		if m.spin() {
			break
		}
		m.recheck.Reset(lockRecheck)
		select {
		case <-m.freed:
		case <-m.recheck.C:
		}
		m.recheck.Stop()
	}
	m.asleep.Store(false)
	m.turn.Unlock()
	m.contenders.Add(-1)
}

// yield lets the holder run on. It is often in a burst of calls, and two goroutines finish sooner one after the
// other than by taking turns call by call.
func (m *mutex) yield() {
	if m.cooperative {
		runtime.Gosched()
	} else {
		yieldCPU()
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
func (m *mutex) wakeContender() {
	if m.asleep.CompareAndSwap(true, false) {
		select {
		case m.freed <- struct{}{}:
		default:
		}
	}
}

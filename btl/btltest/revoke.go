package btltest

import (
	"bytes"
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
)

// The owner writes canaries into memory that it has taken back. No put may overwrite one, and no get see one.
const (
	canary        = 0xa5
	canarySpacing = 4 << 10
)

// A loan is a zeroed region, and another module's access to it.
type loan struct {
	*access
	origin, owner *process
	registration  btl.Revoker
	buf           []byte
}

func (j *job) newLoan() *loan {
	l := &loan{buf: make([]byte, regionSize)}
	l.origin, l.owner = j.pair()
	memory := j.memory(false)
	registration, err := l.owner.Register(memory)
	j.check(err)
	remote, err := l.origin.Resolve(l.owner.peer, registration.Key())
	j.check(err)
	j.Cleanup(remote.Close)
	l.access, l.registration = &access{job: j, Remote: remote.(*amrdma.Remote), memory: memory.Bytes}, registration.(btl.Revoker)
	return l
}

// eachDirection runs a test with puts, and with gets, of a whole region.
func eachDirection(test func(l *loan, start func(done btl.Completion))) func(*job) {
	return func(j *job) {
		put, get := j.newLoan(), j.newLoan()
		test(put, func(done btl.Completion) { put.Put(put.buf, 0, done) })
		test(get, func(done btl.Completion) { get.Get(get.buf, 0, done) })
	}
}

// takeBack revokes the region, driving only its owner. After a success it writes the canaries, the furthest first.
func (l *loan) takeBack() error {
	var revoked result
	l.registration.Revoke(&revoked)
	l.until("the end of a revocation", func() bool { return revoked.calls > 0 }, l.owner)
	for at := regionSize - 1; at > 0 && revoked.err == nil; at -= canarySpacing {
		l.memory[at] = canary
	}
	return revoked.err
}

func (l *loan) checkCanaries() {
	l.Helper()
	if bytes.Count(l.memory, []byte{canary}) != regionSize/canarySpacing {
		l.Error("a put wrote to memory after its revocation had completed")
	}
	if bytes.IndexByte(l.buf, canary) >= 0 {
		l.Error("a get read memory after its revocation had completed")
	}
}

// testBusyOrigin revokes a region that another goroutine keeps using.
func testBusyOrigin(l *loan, start func(btl.Completion)) {
	var rounds atomic.Int64
	var stop, stopped atomic.Bool
	drive := func(start func(btl.Completion)) {
		var r result
		for start(&r); r.calls == 0; runtime.Gosched() {
			l.origin.step()
		}
	}
	go func() {
		defer l.owner.wake()
		defer stopped.Store(true)
		for !stop.Load() {
			drive(start)
			l.origin.step()
			if rounds.Add(1) == 2 {
				l.owner.wake()
			}
		}
		drive(l.Flush)
	}()
	l.until("two operations", func() bool { return rounds.Load() >= 2 }, l.owner)
	err := l.takeBack()
	stop.Store(true)
	l.until("the origin's last operation", stopped.Load, l.owner)
	l.check(err)
	l.checkCanaries()
}

// testStoppedOrigin revokes a region whose user has stopped in mid-operation, and goes on afterwards.
func testStoppedOrigin(l *loan, start func(btl.Completion)) {
	l.check(l.put(make([]byte, 1), 0))
	var r result
	start(&r)
	l.origin.step()
	l.owner.step()
	err := l.takeBack()
	l.until("a completion", func() bool { return r.calls > 0 })
	_ = l.await(l.Flush) // it may well find the key revoked
	if !errors.Is(err, btl.ErrMemoryInUse) {
		l.check(err)
		l.checkCanaries()
	}
}

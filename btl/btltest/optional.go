package btltest

import (
	"bytes"
	"errors"
	"testing"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

// testOptional checks those of the library's internal optional interfaces that the transport implements.
func testOptional(j *job) {
	module := j.open(jobSecret).Module.Module
	ifImplemented(j, module, "Dropper", testDropper)
	ifImplemented(j, module, "ForeignAdmitter", testForeignAdmitter)
	ifImplemented(j, module, "SingleCopier", testSingleCopier)
	ifImplemented(j, module, "Prefetcher", testPrefetcher)
	ifImplemented(j, module, "MemorySharer", testMemorySharer)
}

// ifImplemented runs a test on a new pair of modules if module is an I. The test gets the first of the pair as an I too.
func ifImplemented[I any](outer *job, module btl.Module, name string, test func(j *job, ability I, a, b *process)) {
	if _, ok := module.(I); !ok {
		return
	}
	outer.Run(name, func(t *testing.T) {
		j := &job{T: t, factory: outer.factory, settings: outer.settings, woken: outer.woken}
		a, b := j.pair()
		test(j, a.Module.Module.(I), a, b)
	})
}

// establish sends one message each way, and returns the inbox of a.
func (j *job) establish(a, b *process) inbox {
	atA, atB := a.collect(tagData), b.collect(tagData)
	j.send(a.connect(b), tagData, nil)
	j.send(b.connect(a), tagData, nil)
	j.until("the connection", func() bool { return len(atA) > 0 && len(atB) > 0 })
	return atA
}

func testDropper(j *job, dropper optional.Dropper, a, b *process) {
	in, cause := j.establish(a, b), errors.New("dropped")
	j.send(b.connect(a), tagData, nil)
	b.Push()
	dropper.Drop(b.peer.ID+1, cause)
	dropper.Drop(b.peer.ID, cause)
	j.until("the loss to be reported", func() bool { return a.lost[b.peer.ID] != nil })
	if len(a.lost) != 1 || !errors.Is(a.lost[b.peer.ID], cause) {
		j.Errorf("lost %v, not just the dropped peer with its cause", a.lost)
	}
	if len(in[b.peer.ID]) != 1 {
		j.Error("a message from a dropped peer was delivered")
	}
}

func testForeignAdmitter(j *job, admitter optional.ForeignAdmitter, _, b *process) {
	anyHeader := func([]byte) bool { return true }
	if admitter.ForeignAddress(nil) != nil {
		j.Error("an empty address has a foreign form")
	}
	if admitter.AdmitForeign(b.peer.ID+1, bytes.Repeat([]byte{0xff}, 64), anyHeader) == nil {
		j.Error("a malformed address was admitted")
	}
	j.check(admitter.AdmitForeign(b.peer.ID+1, admitter.ForeignAddress(b.peer.Address), anyHeader))
}

func testSingleCopier(j *job, copier optional.SingleCopier, origin, owner *process) {
	registration, err := owner.Register(j.memory(false))
	j.check(err)
	defer registration.Close()
	remote, err := origin.Resolve(owner.peer, registration.Key())
	j.check(err)
	defer remote.Close()
	if _, get, _ := remote.(*amrdma.Remote).Support(); get == btl.Native && !copier.SingleCopy() {
		j.Error("a get is native though single copy is turned off")
	}
}

func testPrefetcher(j *job, prefetcher optional.Prefetcher, origin, owner *process) {
	for _, shareable := range []bool{false, true} {
		memory := j.memory(shareable)
		registration, err := owner.Register(memory)
		j.check(err)
		release := func() {}
		if fetch := prefetcher.Prefetch(owner.peer, registration.Key()[optional.AugmentedKeyHeader:]); fetch != nil {
			release = fetch(j.Context())
		}
		remote, err := origin.Resolve(owner.peer, registration.Key())
		release()
		j.check(err)
		testPutAndGet(&access{job: j, Remote: remote.(*amrdma.Remote), memory: memory.Bytes})
		remote.Close()
		registration.Close()
	}
}

func testMemorySharer(j *job, sharer optional.MemorySharer, origin, owner *process) {
	theirs := owner.Module.Module.(optional.MemorySharer)
	if name := sharer.Neighbourhood(); name == "" || name != theirs.Neighbourhood() {
		j.Errorf("two modules of one process have the neighbourhoods %q and %q", name, theirs.Neighbourhood())
	}
	registration, err := theirs.Register(btl.Memory{Bytes: []byte("exposed")})
	j.check(err)
	key, got := bytes.Clone(registration.Key()), make([]byte, 4)
	if fetch := origin.Module.Module.(optional.Prefetcher).Prefetch(owner.peer, key); fetch != nil {
		defer fetch(j.Context())()
	}
	err = sharer.Read(owner.peer, key, got, 2)
	if err == nil && string(got) != "pose" || err != nil && !errors.Is(err, btl.ErrUnreachable) {
		j.Errorf("read %q: %v", got, err)
	}
	if sharer.Read(owner.peer, key, got, 4) == nil {
		j.Error("a read beyond the end succeeded")
	}
	registration.Close()
	if sharer.Read(owner.peer, key, got, 0) == nil {
		j.Error("a read with a revoked key succeeded")
	}
}

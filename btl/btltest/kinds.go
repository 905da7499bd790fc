package btltest

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/gorun-hpc/mpi/btl"
)

// testKinds leaves out the kinds that the transport takes, for which it would need the device.
func testKinds(j *job) {
	augmented := j.open(jobSecret).Module
	caps := augmented.Module.Caps()
	if caps.Kinds.Has(btl.HostMemory) || caps.Kinds != 0 && caps.Put != btl.Native && caps.Get != btl.Native {
		j.Errorf("Caps is %+v, but Kinds is for native puts and gets in a device's memory", caps)
	}
	untouchable, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANON)
	j.check(err)
	defer func() { j.check(unix.Munmap(untouchable)) }()
	for kind := btl.CUDAMemory; kind <= btl.ROCmManagedMemory; kind++ {
		if caps.Kinds.Has(kind) {
			continue
		}
		if _, err := augmented.Register(btl.Memory{Bytes: untouchable, Kind: kind}); !errors.Is(err, btl.ErrMemoryKind) {
			j.Errorf("registering %v memory, which is not in Caps.Kinds, gave %v and not ErrMemoryKind", kind, err)
		}
	}
}

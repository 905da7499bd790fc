//go:build ucx && cgo && linux

package ucx

import (
	"os"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

const (
	// A native put or get costs a registration and the round trip of a lease. Without an RDMA device it saves only one
	// copy, so it pays off later.
	directFrom, directFromInSoftware = 256 << 10, 1 << 20
)

// memory is the part of the module that serves one-sided operations.
type memory struct {
	atomics bool
	// exports says that the module offers exported memory handles, and imports that it asks for them.
	exports, imports bool

	registrations pool.Table[*registration]
	remotes       pool.Table[*remote]

	operations         pool.Pool[operation]
	spareRegistrations pool.Pool[registration]
	spareRemotes       pool.Pool[remote]
}

var _ optional.MemoryImporter = (*module)(nil)

// configureMemory precedes the opening of the worker.
func (m *module) configureMemory() error {
	m.atomics = atomicsAreSafe()
	// Once asked for exported handles, UCX refuses every peer that no RDMA device reaches.
	exports, err := settings.Values(m.cfg.Settings).Bool(settings.XGVMI)
	if err != nil {
		return err
	}
	m.exports = exports && m.hardware
	return nil
}

// openMemory follows it, once nothing more can fail.
func (m *module) openMemory() {}

// closeMemory precedes the closing of the worker.
func (m *module) closeMemory() {
	for _, r := range m.registrations.All() {
		r.unmap()
	}
}

// memoryOverrides returns its share of overrides.
func memoryOverrides() map[string]string {
	return map[string]string{
		// The cache would patch libc under running threads, and still miss what Go does to its pages.
		"RCACHE_ENABLE": "n",
	}
}

// atomicsAreSafe reports whether UCX uses its older protocols. Those that it has preferred
// since 1.16 can find no way to do an atomic on an endpoint that reports failures, and then break it.
func atomicsAreSafe() bool { return version() < 116 && os.Getenv("UCX_PROTO_ENABLE") == "" }

func (m *module) Caps() btl.Caps {
	caps := btl.Caps{MaxMessage: maxMessage, Put: btl.Native, Get: btl.Native, DirectFrom: directFromInSoftware}
	if m.hardware {
		caps.DirectFrom = directFrom
	}
	if m.atomics {
		caps.Atomics = btl.Native
	}
	return caps
}

//go:build ucx && cgo && linux

package ucx

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/pool"
)

const (
	// maxCopied is the size up to which UCX copies data through buffers of its own. Above it UCX needs the data
	// registered, and breaks the endpoint if it has to do that itself and cannot. No batch is larger.
	maxCopied = 72 << 10
	// In software a put or get saves only one copy, and costs the round trip of a lease.
	directFromInSoftware = 1 << 20
)

// This fails to compile unless a batch is copied, with UCX's own header.
const _ = uint(maxCopied - batchSize - 1<<10)

// memory is the part of the module that serves one-sided operations.
type memory struct {
	// softwareRMA says that operations are left to UCX even where it emulates them.
	softwareRMA bool
	// newProtocols says that UCX uses those that it has preferred since 1.16. atomics says that it is asked for atomics.
	newProtocols, atomics bool
	resources             []resource
	// atBest is what is native to a peer with the best of the resources.
	atBest abilities
	routes []*route
	kinds  btl.MemoryKinds

	cacheBytes int
	pins       pinCache

	registrations pool.Table[*registration]
	remotes       pool.Table[*remote]
	// leasesAsked counts the round trips.
	leasesAsked int

	operations         pool.Pool[operation]
	spareRegistrations pool.Pool[registration]
	spareRemotes       pool.Pool[remote]
}

var (
	_ optional.Describer    = (*module)(nil)
	_ optional.DeviceLister = (*module)(nil)
	_ optional.LaneLister   = (*conn)(nil)
)

// configureMemory precedes the opening of the worker.
func (m *module) configureMemory() (err error) {
	m.newProtocols = usesNewProtocols(version(), os.Getenv("UCX_PROTO_ENABLE"))
	// The new protocols can find no way to do an atomic on an endpoint that reports failures, and then break it.
	m.atomics = version() < 116 && !m.newProtocols
	values := settings.Values(m.cfg.Settings)
	if m.softwareRMA, err = values.Bool(settings.UCXSoftwareRMA); err != nil {
		return err
	}
	m.cacheBytes, err = values.Size(settings.UCXCache, settings.DefaultUCXCache)
	return err
}

// usesNewProtocols interprets a value of UCX_PROTO_ENABLE.
func usesNewProtocols(version int, enable string) bool {
	if enable == "" {
		return version >= 116
	}
	return slices.Contains([]string{"y", "yes", "on", "1"}, strings.ToLower(enable))
}

// openMemory follows it, once nothing more can fail.
func (m *module) openMemory() {
	printed := m.worker.print(0)
	m.resources = parseResources(printed)
	if m.softwareRMA {
		m.atBest = abilities{put: true, get: true, atomics: m.atomics}
	} else if slices.ContainsFunc(m.resources, resource.rdma) {
		m.atBest = offloaded(version(), m.newProtocols)
		// UCX takes only a device that has all of its atomics, and plain verbs lack most.
		m.atBest.atomics = m.atomics && slices.ContainsFunc(m.resources, func(r resource) bool {
			return r.rdma() && strings.HasSuffix(r.transport, "_mlx5")
		})
	}
	m.pins.open(m.worker, len(distinct(m.resources, resource.card)), m.cacheBytes, m.cfg.Wake)
	m.pins.cards = parseCards(printed)
	m.kinds = gpuSupport{
		version: version(), known: m.worker.knownKinds(), cards: m.pins.cards,
		newProtocols: m.newProtocols, softwareRMA: m.softwareRMA, peerMemory: hasPeerMemory(),
	}.kinds()
}

// offloaded returns which of put and get a version of UCX leaves to an RDMA device, on an endpoint that reports failures.
func offloaded(version int, newProtocols bool) abilities {
	if newProtocols {
		return abilities{put: version >= 115, get: version >= 119}
	}
	// The old protocols lost their puts and gets in 1.22.
	return abilities{put: version < 122, get: version < 122}
}

// closeMemory precedes the closing of the worker.
func (m *module) closeMemory() {
	for _, r := range m.registrations.All() {
		r.unmap()
	}
	m.pins.close()
}

// memoryOverrides returns its share of overrides.
func memoryOverrides() map[string]string {
	// The cache would patch libc under running threads, and still miss what Go does to its pages.
	values := map[string]string{"RCACHE_ENABLE": "n"}
	if version() >= 116 {
		// Large messages are puts and gets here, so those get as many devices as UCX gives its own rendezvous.
		values["MAX_RMA_RAILS"] = "2"
	}
	return values
}

// memoryDemands returns the UCX settings that the module relies on, whatever the user has set.
func memoryDemands() map[string]string {
	// That matters without a device too: UCX's TCP (1.13 to 1.22) ends a zero-copy send twice if its socket breaks.
	return map[string]string{"ZCOPY_THRESH": strconv.Itoa(maxCopied + 1)}
}

func (m *module) Caps() btl.Caps {
	caps := btl.Caps{MaxMessage: maxMessage, Put: support(m.atBest.put), Get: support(m.atBest.get), Atomics: support(m.atBest.atomics)}
	if m.atBest.put {
		caps.ShortPut, caps.DirectFrom, caps.Kinds = maxCopied, directFromInSoftware, m.kinds
		if slices.ContainsFunc(m.resources, resource.rdma) {
			caps.DirectFrom = maxCopied + 1
		}
	}
	return caps
}

func support(native bool) btl.Support {
	if native {
		return btl.Native
	}
	return btl.Unsupported
}

// Describe implements optional.Describer.
func (m *module) Describe() []string {
	lines := []string{fmt.Sprintf("UCX %d.%d with %s", version()/100, version()%100, strings.Join(distinct(m.resources, resource.String), ", "))}
	switch {
	case m.softwareRMA:
		lines = append(lines, settings.UCXSoftwareRMA+" is set: what is called native may be UCX's own emulation")
	case !m.atBest.put:
		lines = append(lines, "no device does puts or gets, so they travel as messages")
	case !m.atBest.get:
		lines = append(lines, "gets need UCX 1.19 to be native, so large ones become the target's puts")
	}
	if m.pins.devices > 0 {
		lines = append(lines, fmt.Sprintf("buffers above %d KiB are registered, and up to %d KiB of them stay so", maxCopied>>10, m.pins.maxBytes>>10))
	}
	if m.kinds.Has(btl.CUDAMemory) {
		lines = append(lines, "the devices reach CUDA memory themselves")
	}
	if m.pins.limit > 0 {
		lines = append(lines, fmt.Sprintf("because of ulimit -l, data is copied once the process has pinned %d KiB", m.pins.limit>>10))
	}
	return lines
}

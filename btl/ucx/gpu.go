//go:build ucx && cgo && linux

package ucx

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strconv"

	"github.com/gorun-hpc/mpi/btl"
)

// A GPU's memory is left to UCX only where an RDMA card reads and writes it. UCX's other ways to it copy on the polling
// thread, and go on after a registration has ended.

// peerMemoryFiles are those by which UCX tells that cards can register a GPU's memory. Whether they can by dma-buf instead
// does not show before there is such memory.
var peerMemoryFiles = []string{
	"/sys/kernel/mm/memory_peers/nv_mem/version", "/sys/module/nvidia_peermem/version", "/sys/module/nv_peer_mem/version",
}

func hasPeerMemory() bool {
	return slices.ContainsFunc(peerMemoryFiles, func(path string) bool {
		_, err := os.Stat(path)
		return err == nil
	})
}

// gpuSupport holds the facts that decide which kinds of memory the module takes.
type gpuSupport struct {
	version int
	// known is what UCX can tell from host memory, which does not say that a card reaches it.
	known                                 btl.MemoryKinds
	newProtocols, softwareRMA, peerMemory bool
	// cards has a bit for each of UCX's memory domains that does RDMA.
	cards uint64
}

// kinds never has managed memory, whose pages move.
func (s gpuSupport) kinds() btl.MemoryKinds {
	// Before 1.19, UCX needs a CUDA context to be current on whichever thread calls it.
	if s.version < 119 || !s.newProtocols || s.softwareRMA || !s.peerMemory || s.cards == 0 {
		return 0
	}
	return s.known & btl.KindsOf(btl.CUDAMemory)
}

var domainLine = regexp.MustCompile(`(?m)^#\s+resource \d+\s*:\s+md (\d+) .* (\w+)/(\S+)$`)

// parseCards returns gpuSupport.cards.
func parseCards(printed string) (domains uint64) {
	for _, match := range domainLine.FindAllStringSubmatch(printed, -1) {
		if domain, err := strconv.Atoi(match[1]); err == nil && (resource{match[2], match[3]}).rdma() {
			domains |= 1 << domain
		}
	}
	return domains
}

// reaches reports whether memory of a kind, at either end of the connection, is left to UCX.
func (c *conn) reaches(kind btl.MemoryKind) bool {
	return kind == btl.HostMemory || c.m.kinds.Has(kind) && !slices.ContainsFunc(c.findRoute().resources, resource.forGPU)
}

var errNoCard = errors.New("not every RDMA device has registered the memory")

// makeOnDevice returns a pin that ends with its user and that no look-up finds: nothing would tell if other memory came to
// lie at the address.
func (c *pinCache) makeOnDevice(b []byte, kind btl.MemoryKind) (hold, error) {
	p, err := c.register(b, kind)
	if err != nil {
		return hold{}, err
	}
	// UCX passes over the domains that cannot take the kind, and reports success. Its key starts with the set of the rest.
	if c.cards == 0 || le.Uint64(p.rkey)&c.cards != c.cards {
		c.unmap(p)
		return hold{}, errNoCard
	}
	return hold{p, true}, nil
}

// issueBounced moves the next piece of a device's buffer that is not registered through host memory.
func (op *operation) issueBounced() {
	c, at, piece := op.remote.conn, op.place(), op.buf[op.issued:]
	piece = piece[:min(len(piece), maxCopied)]
	if op.bounce == nil {
		op.bounce = make([]byte, len(piece))
		op.pinner.Pin(&op.bounce[0])
	}
	op.bounce = op.bounce[:len(piece)]
	if op.kind == put {
		if op.err = op.device.Copy(op.bounce, piece); op.err != nil {
			return
		}
	}
	at.address += uint64(op.issued)
	op.issued += len(piece)
	op.pieces++
	id := c.m.begin(c, op)
	c.m.started(id, c.m.worker.transfer(op.kind, op.bounce, btl.HostMemory, 0, at, id))
}

// landBounced ends a piece of a get.
func (op *operation) landBounced() error {
	return op.device.Copy(op.buf[op.issued-len(op.bounce):op.issued], op.bounce)
}

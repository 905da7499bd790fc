//go:build ucx && cgo && linux

package ucx

import "github.com/gorun-hpc/mpi/btl"

// ImportMemory implements optional.MemoryImporter. A DPU's device may be able to take over its host's registrations
// (XGVMI).
func (m *module) ImportMemory() { m.imports = m.exports }

// importFrom tries to make the region this device's own, and then reaches it through the endpoint to this very module.
func (r *remote) importFrom(exported []byte) bool {
	if len(exported) == 0 {
		return false
	}
	m := r.conn.m
	handle, packed, err := m.worker.importMemory(exported)
	if err != nil {
		return false
	}
	if self, err := m.connect(btl.Peer{ID: m.cfg.Self, Address: m.self}); err == nil && self.err == nil {
		if rkey, err := self.ep.unpack(packed); err == nil {
			r.via, r.rkey, r.imported = self, rkey, handle
			return true
		}
	}
	m.worker.unmap(handle)
	return false
}

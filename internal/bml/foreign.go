package bml

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/gorun-hpc/mpi/btl"
)

// firstForeign is the lowest id of a foreign peer: a program that does not use this library, and has no address.
const firstForeign btl.PeerID = 1 << 30

// A hospitable module can talk to foreign peers. wellFormed says which headers it may join to their payloads.
type hospitable interface {
	AdmitForeign(peer btl.PeerID, address []byte, wellFormed func(header []byte) bool) error
	ForeignAddress(moduleAddress []byte) []byte
}

// IntroduceAny is Introduce for what is either an address or a foreign peer's address in a transport's own format.
func (proc *Process) IntroduceAny(address []byte, wellFormed func(header []byte) bool) (btl.PeerID, error) {
	if bytes.HasPrefix(address, []byte("{")) {
		return proc.Introduce(address)
	}
	if id, known := proc.foreigners[string(address)]; known {
		return id, proc.Lost(id)
	}
	for _, t := range proc.transports {
		host, ok := t.Module.Module.(hospitable)
		if !ok {
			continue
		}
		id := firstForeign + btl.PeerID(len(proc.foreigners))
		if err := host.AdmitForeign(id, address, wellFormed); err != nil {
			return 0, err
		}
		if proc.foreigners == nil {
			proc.foreigners = map[string]btl.PeerID{}
		}
		proc.foreigners[string(address)] = id
		proc.addresses[id], _ = json.Marshal(processAddress{Version: addressVersion, ID: id, Transports: []addressEntry{{Name: t.Name}}}) // cannot fail for these types
		return id, nil
	}
	return 0, errors.New("not the address of a process; that of a UCP worker needs the transport ucx")
}

// ForeignAddress returns where foreign peers find the owner of an address, or nil if they cannot.
func (proc *Process) ForeignAddress(address []byte) []byte {
	c, err := parseAddress(address)
	for _, t := range proc.transports {
		if host, ok := t.Module.Module.(hospitable); ok && err == nil && c.index(t.Name) >= 0 {
			return host.ForeignAddress(c.peer(c.index(t.Name)).Address)
		}
	}
	return nil
}

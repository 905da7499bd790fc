package bml

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
)

// FirstForeign is the lowest id of a foreign peer, which is a program that does not use this library and so has no
// id of its own.
const FirstForeign btl.PeerID = 1 << 30

// IntroduceAny is like Introduce, but also accepts the address of a foreign peer in a transport's own format. For
// wellFormed, see optional.ForeignAdmitter.
func (proc *Process) IntroduceAny(address []byte, wellFormed func(header []byte) bool) (btl.PeerID, error) {
	if bytes.HasPrefix(address, []byte("{")) {
		return proc.Introduce(address)
	}
	if id, known := proc.foreignIDs[string(address)]; known {
		return id, proc.Lost(id)
	}
	for _, t := range proc.transports {
		admitter, ok := t.Module.Module.(optional.ForeignAdmitter)
		if !ok {
			continue
		}
		id := FirstForeign + btl.PeerID(len(proc.foreignIDs))
		if err := admitter.AdmitForeign(id, address, wellFormed); err != nil {
			return 0, err
		}
		if proc.foreignIDs == nil {
			proc.foreignIDs = map[string]btl.PeerID{}
		}
		proc.foreignIDs[string(address)] = id
		proc.addresses[id], _ = json.Marshal(processAddress{Version: addressVersion, ID: id, Transports: []addressEntry{{Name: t.Name}}}) // cannot fail for these types
		return id, nil
	}
	return 0, errors.New("not the address of a process; that of a UCP worker needs the transport ucx")
}

// ForeignAddress returns where foreign peers find the owner of an address, or nil if they cannot.
func (proc *Process) ForeignAddress(address []byte) []byte {
	a, err := parseAddress(address)
	for _, t := range proc.transports {
		if admitter, ok := t.Module.Module.(optional.ForeignAdmitter); ok && err == nil && a.index(t.Name) >= 0 {
			return admitter.ForeignAddress(a.peer(a.index(t.Name)).Address)
		}
	}
	return nil
}

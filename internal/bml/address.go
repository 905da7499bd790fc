package bml

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/directory"
)

// A processAddress is all that others need in order to reach a process.
type processAddress struct {
	Version int        `json:"v"`
	ID      btl.PeerID `json:"id"`
	Host    string     `json:"host"`
	// Transports is in the owner's order, which the maps in its keys refer to.
	Transports []addressEntry `json:"btl"`
	// Witness is the address of the witness's transport, if that is not among them.
	Witness []byte `json:"w,omitempty"`
}

type addressEntry struct {
	Name    string `json:"n"`
	Address []byte `json:"a,omitempty"`
}

const (
	// addressVersion changes with any message format above the transports.
	addressVersion = 6
	maxAddress     = 64 << 10
)

func (proc *Process) makeAddress() []byte {
	a := processAddress{Version: addressVersion, ID: proc.Self, Host: proc.Host}
	for _, t := range proc.transports {
		a.Transports = append(a.Transports, addressEntry{t.Name, t.Address()})
	}
	if w := proc.witness; w != nil && w.standby {
		a.Witness = w.Address()
	}
	b, _ := json.Marshal(a) // cannot fail for these types
	return b
}

func parseAddress(b []byte) (a processAddress, err error) {
	if len(b) > maxAddress || json.Unmarshal(b, &a) != nil || a.ID < 0 {
		return a, errors.New("not the address of a process")
	}
	if a.Version != addressVersion {
		return a, fmt.Errorf("it speaks protocol version %d, this program %d: build both with the same release", a.Version, addressVersion)
	}
	return a, nil
}

func (a *processAddress) index(transport string) int {
	return slices.IndexFunc(a.Transports, func(e addressEntry) bool { return e.Name == transport })
}

func (a *processAddress) peer(index int) btl.Peer {
	return btl.Peer{ID: a.ID, Host: a.Host, Address: a.Transports[index].Address}
}

// Address returns this process's address. It needs no lock.
func (proc *Process) Address() []byte { return proc.address }

// AddressOf returns a peer's address, or nil if it is unknown. A rank knows those of all ranks and workers, but the first
// look-up of each may cost a round trip to the launcher. A worker knows only those that have been introduced.
func (proc *Process) AddressOf(id btl.PeerID) []byte {
	b, _ := proc.fetchAddress(id)
	return b
}

func (proc *Process) fetchAddress(id btl.PeerID) ([]byte, error) {
	if b, known := proc.addresses[id]; known {
		return b, nil
	}
	if proc.directory == nil || id >= FirstForeign {
		return nil, directory.ErrUnknown
	}
	b, err := proc.directory.Address(id)
	if err == nil {
		proc.addresses[id] = b
	}
	return b, err
}

// IDOf returns the id of an address's owner.
func IDOf(address []byte) (btl.PeerID, error) {
	a, err := parseAddress(address)
	return a.ID, err
}

// Introduce makes the owner of an address known, without connecting, and returns its id.
// A peer's first address stands.
func (proc *Process) Introduce(b []byte) (btl.PeerID, error) {
	a, err := parseAddress(b)
	if err == nil && proc.addresses[a.ID] == nil {
		proc.addresses[a.ID] = slices.Clone(b)
	}
	return a.ID, err
}

func (proc *Process) lookup(id btl.PeerID, transport string) (btl.Peer, bool) {
	a, err := parseAddress(proc.AddressOf(id))
	if i := a.index(transport); err == nil && i >= 0 {
		return a.peer(i), true
	}
	return btl.Peer{}, false
}

// Shares reports whether the owner of an address has one of this process's transports of at least the given reach.
func (proc *Process) Shares(b []byte, reach btl.Reach) bool {
	a, err := parseAddress(b)
	return err == nil && slices.ContainsFunc(proc.transports, func(t *Transport) bool { return t.Reach <= reach && a.index(t.Name) >= 0 })
}

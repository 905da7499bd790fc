package bml

import (
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/bml/link"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/bml/protocols"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A Finding is what came of trying one transport.
type Finding struct {
	Name  string
	Reach btl.Reach
	// Caps includes what amrdma adds. It and the next three are valid if Err is nil.
	Caps btl.Caps
	// Tables has the protocols for memory that the transport has registered, if it does that, and for any other.
	Tables []*protocols.Table
	// DeviceTables has those for each kind of a device's memory that the transport reaches, and then one for any other.
	DeviceTables []*protocols.Table
	// Notes has what the module says of itself, and where its devices are.
	Notes []string
	// Err says why a job would not use the transport, and Fatal that the job would fail for it.
	Err   error
	Fatal bool
}

// Survey opens and closes each registered transport, as the one rank of a job with the given settings would.
func Survey(values settings.Values) ([]Finding, error) {
	choices, err := choose(values, btl.Factories(), true)
	if err != nil {
		return nil, err
	}
	var findings []Finding
	for _, f := range btl.Factories() {
		found := Finding{Name: f.Name, Reach: f.Reach, Err: excluded(values, f)}
		if i := slices.IndexFunc(choices, func(c choice) bool { return c.Name == f.Name }); i >= 0 {
			found.Err = found.try(values, choices[i])
			found.Fatal = found.Err != nil && (choices[i].requested || !errors.Is(found.Err, btl.ErrUnavailable))
		}
		findings = append(findings, found)
	}
	return findings, nil
}

// excluded returns an error that names the setting that would keep a transport out of a job.
func excluded(values settings.Values, f btl.Factory) error {
	name := settings.BTL
	if allowed, _ := choose(settings.Values{name: values[name]}, []btl.Factory{f}, true); len(allowed) > 0 {
		name = settings.TLS
	}
	return fmt.Errorf("excluded by %s=%s", name, values[name])
}

func (f *Finding) try(values settings.Values, c choice) error {
	var secret [32]byte
	rand.Read(secret[:])
	m, err := amrdma.Open(c.Factory, btl.Config{
		Host: "localhost", Requested: c.requested, Secret: secret, Settings: values, Router: new(btl.Router),
		Lookup: func(btl.PeerID) (btl.Peer, bool) { return btl.Peer{}, false },
		Fail:   func(btl.PeerID, error) {}, Wake: func() {},
	})
	if err != nil {
		return err
	}
	f.Caps = m.Caps()
	endpoint := link.SetOf(m).Endpoints.With(nil)
	if put, get := f.Caps.Put == btl.Native, f.Caps.Get == btl.Native; put || get {
		f.Tables = append(f.Tables, endpoint.Table(protocols.Memory{Put: put, Get: get, Reversible: true}))
	}
	f.Tables = append(f.Tables, endpoint.Table(protocols.Memory{}))
	other := btl.MemoryKind(math.MaxUint8)
	for kind := range other {
		if f.Caps.Kinds.Has(kind) {
			f.DeviceTables = append(f.DeviceTables, endpoint.Table(protocols.Memory{Kind: kind}))
		}
	}
	f.DeviceTables = append(f.DeviceTables, endpoint.Table(protocols.Memory{Kind: other}))
	if describer, ok := m.Module.(optional.Describer); ok {
		f.Notes = describer.Describe()
	}
	if lister, ok := m.Module.(optional.DeviceLister); ok {
		for i, name := range lister.Devices() {
			f.Notes = append(f.Notes, fmt.Sprintf("%s: %v", name, link.SetOf(m).Devices.Places[i]))
		}
	}
	return m.Close()
}

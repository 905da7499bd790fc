package bml

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/btl/amrdma"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// A Finding is what came of trying one transport.
type Finding struct {
	Name  string
	Reach btl.Reach
	// Caps includes what amrdma adds. It is valid if Err is nil.
	Caps btl.Caps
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
			found.Caps, found.Err = try(values, choices[i])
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

func try(values settings.Values, c choice) (btl.Caps, error) {
	var secret [32]byte
	rand.Read(secret[:])
	m, err := amrdma.Open(c.Factory, btl.Config{
		Host: "localhost", Requested: c.requested, Secret: secret, Settings: values, Router: new(btl.Router),
		Lookup: func(btl.PeerID) (btl.Peer, bool) { return btl.Peer{}, false },
		Fail:   func(btl.PeerID, error) {}, Wake: func() {},
	})
	if err != nil {
		return btl.Caps{}, err
	}
	return m.Caps(), m.Close()
}

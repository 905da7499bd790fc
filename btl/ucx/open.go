//go:build ucx && cgo && linux

package ucx

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml/optional"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

func init() {
	btl.Register(btl.Factory{Name: "ucx", Exclusivity: 200, Open: open})
}

func open(cfg btl.Config) (_ btl.Module, err error) {
	devicesErr := checkDevices()
	if !cfg.Requested && (!cfg.MultiHost || errors.Is(devicesErr, errNoDevice)) {
		return nil, fmt.Errorf("%w: unless asked for, ucx serves only between hosts with an RDMA device", btl.ErrUnavailable)
	}
	m := &module{
		cfg: cfg, hardware: devicesErr == nil, recheck: minRecheck,
		conns: map[btl.PeerID]*conn{}, byEndpoint: map[epHandle]*conn{},
	}
	if err := m.configureMemory(); err != nil {
		return nil, err
	}
	if m.linkTimeout, err = settings.Values(cfg.Settings).Duration(settings.LinkTimeout, settings.DefaultLinkTimeout); err != nil {
		return nil, err
	}
	m.stopWatchdog = m.startWatchdog()
	defer func() {
		if err != nil {
			m.stopWatchdog()
		}
	}()
	switch {
	case cfg.Requested:
		if err := m.openAsAsked(); err != nil {
			return nil, fmt.Errorf("%w: %w", btl.ErrUnavailable, err)
		}
	case devicesErr != nil:
		return nil, &optional.Fallback{Err: btl.ErrUnavailable, Reason: devicesErr.Error()}
	default:
		if m.worker, err = m.openOverRDMA(); err != nil {
			return nil, &optional.Fallback{Err: btl.ErrUnavailable, Reason: err.Error()}
		}
	}
	m.cheapSends = m.hardware || (!cfg.MultiHost && allowsSharedMemory(os.Getenv("UCX_TLS")))
	if m.gate, err = sock.NewGate(m.worker.fd(), cfg.Wake); err != nil {
		m.worker.close()
		return nil, err
	}
	m.shortages = shortages()
	m.fragmentSize = m.worker.fragmentSize()
	m.openMemory()
	m.self = newAddress(&cfg.Secret, cfg.Self, m.worker.address())
	m.alarm = time.AfterFunc(time.Hour, cfg.Wake)
	m.alarm.Stop()
	return m, nil
}

// openAsAsked opens the worker with whatever transports UCX has.
func (m *module) openAsAsked() (err error) {
	if m.hardware && readPinLimit() != 0 {
		// On the real worker, the trial's message would take shared memory.
		if w, err := m.openOverRDMA(); err == nil {
			w.close()
		} else if errors.Is(err, errLockedMemory) {
			return err
		}
	}
	m.worker, err = openWorker(m.overrides(), max(m.cfg.Ranks, 1), m.atomics)
	if err == nil && m.hardware && !m.worker.hasCard() {
		m.worker.close()
		m.hardware = false // which changes the overrides
		return m.openAsAsked()
	}
	return err
}

// overrides returns the UCX settings whose defaults do not suit, less those that the user has set.
func (m *module) overrides() map[string]string {
	// The module pings its peers itself.
	values := map[string]string{"KEEPALIVE_INTERVAL": "inf"}
	maps.Copy(values, memoryOverrides())
	if allowsSharedMemory(os.Getenv("UCX_TLS")) {
		// Without this, endpoints that report failures avoid shared memory.
		values["MM_ERROR_HANDLING"] = "y"
		if !m.hardware { // UCX's keep-alive then looks at the process, and so notices the death of a foreign peer too
			values["KEEPALIVE_INTERVAL"] = "1s"
		}
	}
	if m.hardware {
		maps.Copy(values, m.timeoutOverrides())
	}
	for name := range values {
		if os.Getenv("UCX_"+name) != "" {
			delete(values, name)
		}
	}
	maps.Copy(values, memoryDemands())
	if m.hardware && version() < 114 {
		// The keep-alive adds a lane of datagrams, and UCX aborts if an endpoint closes while it connects over that.
		values["KEEPALIVE_INTERVAL"] = "inf"
	}
	return values
}

// allowsSharedMemory interprets a value of UCX_TLS.
func allowsSharedMemory(tls string) bool {
	list, exclude := strings.CutPrefix(tls, "^")
	allows := func(transport string) bool {
		return exclude != slices.ContainsFunc(strings.Split(list, ","), func(name string) bool {
			return slices.Contains([]string{transport, "mm", "sm", "shm", "all"}, strings.TrimPrefix(name, `\`))
		})
	}
	return tls == "" || allows("posix") || allows("sysv")
}

//go:build ucx && cgo && linux

package ucx

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

func init() {
	btl.Register(btl.Factory{Name: "ucx", Exclusivity: 200, Open: open})
}

// rdmaDevices is where the kernel lists them.
var rdmaDevices = "/sys/class/infiniband"

func open(cfg btl.Config) (btl.Module, error) {
	devices, _ := os.ReadDir(rdmaDevices)
	if !cfg.Requested && (!cfg.MultiHost || len(devices) == 0) {
		return nil, fmt.Errorf("%w: unless asked for, ucx serves only between hosts with an RDMA device", btl.ErrUnavailable)
	}
	m := &module{
		cfg: cfg, hardware: len(devices) > 0, recheck: minRecheck,
		conns: map[btl.PeerID]*conn{}, byEndpoint: map[epHandle]*conn{},
	}
	m.cheapSends = m.hardware || (!cfg.MultiHost && allowsSharedMemory(os.Getenv("UCX_TLS")))
	err := m.configureMemory()
	if err != nil {
		return nil, err
	}
	if m.worker, err = openWorker(overrides(), max(cfg.Ranks, 1), m.atomics); err != nil {
		return nil, fmt.Errorf("%w: %w", btl.ErrUnavailable, err)
	}
	if m.gate, err = sock.NewGate(m.worker.fd(), cfg.Wake); err != nil {
		m.worker.close()
		return nil, err
	}
	m.fragmentSize = m.worker.fragmentSize()
	m.openMemory()
	m.self = newAddress(&cfg.Secret, cfg.Self, m.worker.address())
	m.alarm = time.AfterFunc(time.Hour, cfg.Wake)
	m.alarm.Stop()
	return m, nil
}

// overrides returns the UCX settings whose defaults do not suit, less those that the user has set.
func overrides() map[string]string {
	values := map[string]string{
		"KEEPALIVE_INTERVAL": "1s",
	}
	maps.Copy(values, memoryOverrides())
	// Without this, endpoints that report failures avoid shared memory. UCX warns of a setting that nothing reads.
	if allowsSharedMemory(os.Getenv("UCX_TLS")) {
		values["MM_ERROR_HANDLING"] = "y"
	}
	for name := range values {
		if os.Getenv("UCX_"+name) != "" {
			delete(values, name)
		}
	}
	maps.Copy(values, memoryDemands())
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

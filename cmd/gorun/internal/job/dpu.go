package job

import (
	"fmt"
	"slices"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// checkWorkers refuses a placement that is invalid on any host. The flag and the hostfile have been checked as they
// were read, but not with a host's name in place of %h.
func (l *layout) checkWorkers(values settings.Values) error {
	for _, h := range l.hosts {
		placement := l.workerFor(h, values)
		if err := settings.CheckPlacement(placement); err != nil {
			return proto.Errorf(proto.StatusUsage, "%s=%q, for host %s: %v", settings.DPU, placement, h.Name, err)
		}
	}
	return nil
}

// services returns the address of each godpu that the hosts use, once.
func (l *layout) services(values settings.Values) (addresses []string) {
	for _, h := range l.hosts {
		if placement := l.workerFor(h, values); offload.IsService(placement) {
			addresses = append(addresses, placement)
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// findDPUProgram reads the file that the user wants a godpu to get. It is on this host, whichever agents need it.
func (s *setup) findDPUProgram() error {
	name := s.values[settings.DPUProgram]
	if name == "" || s.services(s.values) == nil {
		return nil
	}
	p, err := program.File(name)
	if err != nil {
		return fmt.Errorf("%s: %w", settings.DPUProgram, err)
	}
	s.dpuProgram = &p
	return nil
}

// buildForDPU answers a Build. However many hosts ask, a source is built once for each platform.
func (j *job) buildForDPU(h *host, m proto.Build) {
	platform := program.Platform(m.Platform)
	advice := fmt.Sprintf("build the program on the DPU and name a copy of it in %s", settings.DPUProgram)
	if platform != program.Here && buildTags(j.values) != nil {
		const why = "UCX needs cgo, so gorun cannot build it into the DPU worker for "
		if names, _ := j.values.Transports(); !slices.Contains(names, "tcp") {
			h.agent.Send(proto.Built{Err: why + m.Platform + ": add tcp to --btl, or " + advice + " (with -tags ucx)"})
			return
		}
		j.warn(why + m.Platform + ", and that uses TCP instead; for UCX, " + advice + " (with -tags ucx)")
	}
	j.tasks.Go(func() {
		p, err := j.sources[m.App].Remote(j.background, platform)
		built := proto.Built{Program: p}
		if err != nil {
			built.Err = fmt.Sprintf("%v\nIf it needs cgo, %s.", err, advice)
		}
		j.post(func() {
			h.forDPU = p.Path
			h.agent.Send(built)
		})
	})
}

// shipForDPU sends a host the program that was built for its godpu.
func (j *job) shipForDPU(h *host) {
	path := h.forDPU
	j.tasks.Go(func() {
		task := h.beginCopy(path)
		defer task.End()
		if err := j.ship(j.background, h, path, task, true); err != nil {
			j.post(func() {
				j.fromAgent(h, proto.Errorf(proto.StatusFailed, "copy the DPU worker to host %s: %v", h.Name, err))
			})
		}
	})
}

package job

import (
	"context"
	"fmt"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// openFiles opens the files of --trace and --cpuprofile, or returns nil if there are none.
func openFiles(values settings.Values) (*trace.Files, error) {
	paths := trace.Paths{Trace: values[settings.Trace], ProfileDir: values[settings.CPUProfile]}
	if paths == (trace.Paths{}) {
		return nil, nil
	}
	limit, err := values.TraceBytes()
	if err != nil {
		return nil, err
	}
	return trace.OpenFiles(paths, limit, trace.Now(), false)
}

// compareClocks finds how far a prepared host's clock is ahead of gorun's.
func (h *host) compareClocks(ctx context.Context) (err error) {
	h.ahead, err = trace.ClockAhead(func() (int64, error) {
		h.agent.Send(proto.Clock{})
		m, err := h.agent.Receive(ctx)
		if err != nil {
			return 0, fmt.Errorf("lost host %s: %w", h.Name, h.agent.Lost(err))
		}
		if exit, failed := m.(proto.ExitError); failed {
			return 0, exit
		}
		clock, _ := m.(proto.Clock)
		return clock.Now, nil
	})
	return err
}

// sampled takes a sample from one of a host's ranks, or from proto.Worker.
func (j *job) sampled(h *host, rank int, s trace.Sample) {
	p := trace.RankSource(rank, h.Name)
	if rank == proto.Worker {
		p = trace.WorkerSource(int(offload.ShardID(len(j.ranks), h.index, 0)), len(j.ranks), h.Name)
	}
	for i := range s.Trace {
		s.Trace[i].Ahead += h.ahead
	}
	j.inspected.Add(p, s, func() { h.agent.Send(proto.SampleTaken{Rank: rank}) })
}

func (j *job) profiled(h *host, m proto.Profile) {
	taken := proto.ProfileTaken{Size: len(m.Data)}
	j.inspected.Add(trace.RankSource(m.Rank, h.Name), trace.Sample{Profile: m.Data}, func() { h.agent.Send(taken) })
}

// closeFiles fails an otherwise good job whose trace or profiles could not be written.
func (j *job) closeFiles() {
	if j.inspected == nil {
		return
	}
	warnings, err := j.inspected.Close()
	for _, text := range warnings {
		j.warn(text)
	}
	switch {
	case err != nil && j.outcome().Code == 0:
		j.ownOutcome = &proto.ExitError{Code: proto.StatusFailed, Text: err.Error()}
	case err != nil:
		j.warn(err.Error())
	}
}

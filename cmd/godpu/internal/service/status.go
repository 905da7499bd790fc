package service

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/trace"
)

// A Status describes a service. Scripts rely on its JSON, so a field may be added but not changed.
type Status struct {
	offload.ServiceInfo
	// Jobs has the oldest first.
	Jobs []JobStatus `json:"jobs"`

	totals totals
}

// A JobStatus describes one of a service's jobs.
type JobStatus struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	State  State  `json:"state"`
	// From is the launcher's address.
	From       string    `json:"from"`
	Ranks      int       `json:"ranks"`
	Started    time.Time `json:"started"`
	CPUSeconds float64   `json:"cpu_seconds"`
	Memory     int       `json:"memory_bytes"`
	OSThreads  int       `json:"os_threads"`
	// Procedures has a line for each that has not returned.
	Procedures []string `json:"procedures"`

	// The rest is from the last time that the worker could count.
	Threads     []Thread       `json:"threads"`
	BufferPeak  int            `json:"buffer_peak_bytes"`
	BufferLimit int            `json:"buffer_limit_bytes"`
	Held        map[string]int `json:"held"`
	Executed    []Operations   `json:"executed"`
	Issued      []Operations   `json:"issued"`
}

// A State is where a job stands.
type State string

// A job is Unresponsive if its worker has not answered within stateWait.
const (
	Starting     State = "starting"
	Running      State = "running"
	Unresponsive State = "unresponsive"
	Ending       State = "ending"
)

const stateWait = 2 * time.Second

// A Thread is one of a worker's.
type Thread struct {
	Ranks       []int   `json:"local_ranks"`
	BusySeconds float64 `json:"busy_seconds"`
	BusyPercent float64 `json:"busy_percent"`
}

// Operations counts those of one kind.
type Operations struct {
	Op        string `json:"op"`
	Transport string `json:"transport"`
	How       string `json:"how"`
	Count     int64  `json:"operations"`
	Bytes     int64  `json:"bytes"`
}

// Status describes the service as it is now.
func (s *Service) Status() Status {
	jobs, totals := s.jobs.list()
	status := Status{ServiceInfo: s.Info(), Jobs: make([]JobStatus, len(jobs)), totals: totals}
	var asking sync.WaitGroup
	for i, j := range jobs {
		asking.Go(func() { status.Jobs[i] = j.status() })
	}
	asking.Wait()
	return status
}

func (j *job) status() JobStatus {
	s := JobStatus{
		Number: j.number, Name: j.name, State: j.refresh(), From: j.conn.RemoteAddr().String(), Ranks: j.request.Spec.Ranks,
		Started: j.since.Truncate(time.Second), Threads: []Thread{}, Held: map[string]int{},
	}
	if p := j.process.Load(); p != nil {
		usage := p.Usage()
		s.CPUSeconds, s.Memory, s.OSThreads = usage.CPU.Seconds(), usage.Memory, usage.Threads
	}
	state, counts := j.inquiry.latest(), offload.Counts{}
	if state.Counts != nil {
		counts = *state.Counts
	}
	s.Procedures = append([]string{}, state.Procedures...)
	for _, shard := range counts.Shards {
		s.Threads = append(s.Threads, Thread{shard.Ranks, shard.Busy.Seconds(), shard.Percent()})
	}
	maps.Copy(s.Held, counts.Held)
	s.BufferPeak, s.BufferLimit = counts.Buffer.Peak, counts.Buffer.Limit
	s.Executed, s.Issued = operations(counts.Executed), operations(counts.Issued)
	return s
}

// refresh brings the job's inquiry up to date, if it can.
func (j *job) refresh() State {
	worker := j.worker.Load()
	switch {
	case j.life.Err() != nil:
		return Ending
	case worker == nil:
		return Starting
	}
	select {
	case <-j.inquiry.ask(worker):
		return Running
	case <-time.After(stateWait):
		return Unresponsive
	case <-j.life.Done():
		return Ending
	}
}

func operations(rows []trace.StatsRow) []Operations {
	list := make([]Operations, len(rows))
	for i, row := range rows {
		list[i] = Operations{row.Op, row.Transport, row.How, row.Ops, row.Bytes}
	}
	return list
}

// String lays the status out for people.
func (s Status) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "jobs: %d\n", len(s.Jobs))
	for _, j := range s.Jobs {
		fmt.Fprintf(&b, "job %d: %d ranks, from %s, since %s\n", j.Number, j.Ranks, j.From, j.Started.Format(time.RFC3339))
		fmt.Fprintf(&b, "  %q is %s, with %.2f s of CPU time and %d MiB of memory\n", j.Name, j.State, j.CPUSeconds, j.Memory>>20)
		for _, line := range j.Procedures {
			fmt.Fprintf(&b, "  %s\n", line)
		}
		for i, t := range j.Threads {
			fmt.Fprintf(&b, "  thread %d: %.0f%% busy, serves local ranks %s\n", i, t.BusyPercent, trace.Ranges(t.Ranks))
		}
		if j.BufferPeak > 0 {
			fmt.Fprintf(&b, "  has buffered at most %d of %d bytes\n", j.BufferPeak, j.BufferLimit)
		}
		for _, name := range slices.Sorted(maps.Keys(j.Held)) {
			fmt.Fprintf(&b, "  holds %s: %d\n", name, j.Held[name])
		}
		for _, o := range j.Executed {
			fmt.Fprintf(&b, "  executed %s over %s: %d operations, %d bytes\n", o.Op, o.Transport, o.Count, o.Bytes)
		}
		for _, o := range j.Issued {
			fmt.Fprintf(&b, "  issued %s over %s (%s): %d operations, %d bytes\n", o.Op, o.Transport, o.How, o.Count, o.Bytes)
		}
	}
	fmt.Fprintf(&b, "limits: %d jobs, each with %d MiB of memory, %d MiB of it for resident windows\n", s.MaxJobs, s.Memory>>20, s.ResidentMemory>>20)
	if s.AllowPrograms {
		b.WriteString("programs are allowed\n")
	}
	if s.Draining {
		b.WriteString("draining: new jobs are refused\n")
	}
	return b.String()
}

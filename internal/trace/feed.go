package trace

import (
	"bytes"
	"runtime/pprof"
	"sync"
	"time"
)

// Wants says what a process is to record.
type Wants struct{ Trace, Profile bool }

// Any reports whether that is anything.
func (w Wants) Any() bool { return w != Wants{} }

// A Sample is the next part of what a process has recorded.
type Sample struct {
	// Trace has at most one batch for each shard.
	Trace []Batch
	// Profile is the complete CPU profile, and is sent once. If there will be none, NoProfile says why.
	Profile   []byte
	NoProfile string
}

const (
	// samplePeriod is the time between samples, and so how much of a trace is lost when its process is killed.
	samplePeriod = 50 * time.Millisecond
	// A process may buffer its share of jobRoom bytes of events, but between minRoom and maxRoom. That also bounds what
	// gorun has to hold.
	jobRoom          = 256 << 20
	minRoom, maxRoom = 2 << 10, 8 << 20
)

// A Feed is the recording of one process. A nil Feed does nothing.
type Feed struct {
	// recorders has one for each shard, if a trace is wanted. They share one Filling.
	recorders []*Recorder
	taken     chan struct{}
	closing   chan struct{}
	pumping   sync.WaitGroup

	// mu keeps the samples in order.
	mu   sync.Mutex
	send func(Sample)
	// profile is nil unless the profiler is running.
	profile   *bytes.Buffer
	noProfile string
}

// StartFeed starts recording in one of a job's processes, which has one shard if it is a rank. It returns nil if
// nothing is wanted.
func StartFeed(wants Wants, ranks, shards int) *Feed {
	if !wants.Any() {
		return nil
	}
	f := &Feed{taken: make(chan struct{}, 1), closing: make(chan struct{})}
	if wants.Trace {
		room := max(min(jobRoom/max(ranks, 1), maxRoom)/shards, minRoom)
		for i := range shards {
			f.recorders = append(f.recorders, NewRecorder(room))
			f.recorders[i].Filling = f.recorders[0].Filling
		}
	}
	if wants.Profile {
		f.profile = new(bytes.Buffer)
		if err := pprof.StartCPUProfile(f.profile); err != nil {
			f.profile, f.noProfile = nil, err.Error()
		}
	}
	return f
}

// Recorder returns a rank's recorder, or nil unless a trace is wanted.
func (f *Feed) Recorder() *Recorder { return f.ShardRecorder(0) }

// ShardRecorder is Recorder for one shard of a worker.
func (f *Feed) ShardRecorder(shard int) *Recorder {
	if f == nil || f.recorders == nil {
		return nil
	}
	return f.recorders[shard]
}

// Connect starts passing samples to send. The next sample is sent only once Taken has acknowledged the previous one.
// Connect is called once.
func (f *Feed) Connect(send func(Sample)) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.send = send
	send(Sample{NoProfile: f.noProfile}) // tells the writer that the process exists, so that it can report a missing profile
	if f.recorders != nil {
		f.pumping.Go(f.pump)
	}
}

// Taken says that a sample has been written.
func (f *Feed) Taken() {
	if f != nil {
		select {
		case f.taken <- struct{}{}:
		default:
		}
	}
}

func (f *Feed) pump() {
	ticker := time.NewTicker(samplePeriod)
	defer ticker.Stop()
	sent := true
	for {
		if sent {
			select {
			case <-f.taken:
			case <-f.closing:
				return
			}
		}
		select {
		case <-ticker.C:
		case <-f.recorders[0].Filling:
		case <-f.closing:
			return
		}
		sent = f.flush(false)
	}
}

func (f *Feed) flush(endProfile bool) (sent bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	var s Sample
	if endProfile && f.profile != nil {
		pprof.StopCPUProfile()
		s.Profile, f.profile = f.profile.Bytes(), nil
	}
	for shard, r := range f.recorders {
		if b := r.Take(); b != nil {
			b.Shard = shard
			s.Trace = append(s.Trace, *b)
		}
	}
	sent = f.send != nil && (s.Trace != nil || s.Profile != nil)
	if sent {
		f.send(s)
	}
	return sent
}

// WrapUp ends the profile and sends everything recorded so far, because the process may be about to die. Tracing
// continues.
func (f *Feed) WrapUp() {
	if f != nil {
		f.flush(true)
	}
}

// Close is like WrapUp, but sends nothing afterwards. It is called once.
func (f *Feed) Close() {
	if f == nil {
		return
	}
	close(f.closing)
	f.pumping.Wait()
	f.WrapUp()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.send = nil
}

package service

import (
	"encoding/json"
	"sync"

	"github.com/gorun-hpc/mpi/internal/offload"
)

// relayInstructions passes on what the launcher sends, and returns why it has stopped.
func (j *job) relayInstructions(worker *offload.Channel) error {
	for {
		line, err := j.launcher.ReceiveLine()
		if err != nil {
			return launcherGone(err)
		}
		_ = worker.SendLine(line) // if this fails, so does relayNotices
	}
}

// relayNotices passes on what the worker sends, heartbeats included, and returns why it has stopped.
func (j *job) relayNotices(worker *offload.Channel) error {
	for {
		line, err := worker.ReceiveLine()
		if err != nil {
			return errWorkerGone
		}
		var notice struct {
			State  *offload.State
			Report *struct{}
		}
		_ = json.Unmarshal(line, &notice) // a heartbeat is no value, and the rest is for the launcher to judge
		switch {
		case notice.State != nil:
			j.inquiry.answer(*notice.State)
		case notice.Report != nil:
			// The job is over before the launcher knows, which may then hang up or start another at once.
			j.end(errFinished)
			_ = j.launcher.SendLine(line) // this costs only the counters
			return errFinished
		default:
			if err := j.launcher.SendLine(line); err != nil {
				return launcherGone(err)
			}
		}
	}
}

// An inquiry asks a worker for its state, with at most one question under way however many want to know.
type inquiry struct {
	mu sync.Mutex
	// answered is closed by the answer, and nil while no question is under way.
	answered chan struct{}
	// state is the latest, with the latest counts that any had.
	state offload.State
}

func (q *inquiry) ask(worker *offload.Channel) (answered <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.answered == nil {
		q.answered = make(chan struct{})
		go func() { _ = worker.Send(offload.TellState) }() // if this fails, the job ends
	}
	return q.answered
}

func (q *inquiry) answer(state offload.State) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if state.Counts == nil {
		state.Counts = q.state.Counts
	}
	q.state = state
	if q.answered != nil {
		close(q.answered)
		q.answered = nil
	}
}

func (q *inquiry) latest() offload.State {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.state
}

package job

import (
	"fmt"
	"slices"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/hang"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot"
)

// describeTimeout is how long gorun waits for the next rank or worker to say what it is waiting for.
const describeTimeout = 2 * time.Second

// descriptions collects what the ranks are waiting for.
type descriptions struct {
	serial int
	// report is nil unless the ranks are being asked.
	report *hang.Report
	// answered is by rank. All ranks before the one numbered settled have answered or ended.
	answered []bool
	settled  int
	// heard is when the latest answer came.
	heard   time.Time
	workers map[*host]string
	then    func()
}

// describeRanks prints what every rank is waiting for, and then calls then, if that is not nil.
func (j *job) describeRanks(then func()) {
	d := &j.descriptions
	if then != nil {
		d.then = then
	}
	if d.report != nil {
		return
	}
	*d = descriptions{
		serial: d.serial + 1, report: hang.NewReport(len(j.ranks)), answered: make([]bool, len(j.ranks)),
		heard: time.Now(), workers: map[*host]string{}, then: d.then,
	}
	j.sendAll(proto.Describe{Serial: d.serial})
	j.awaitDescriptions(d.serial)
	j.checkDescriptions()
}

// awaitDescriptions prints them once no more come. A large job takes longer than describeTimeout to answer.
func (j *job) awaitDescriptions(serial int) {
	d := &j.descriptions
	switch left := describeTimeout - time.Since(d.heard); {
	case !d.wants(serial):
	case left > 0:
		j.after(left, func() { j.awaitDescriptions(serial) })
	default:
		j.printDescriptions()
	}
}

func (d *descriptions) wants(serial int) bool { return serial == d.serial && d.report != nil }

func (j *job) described(r *rank, answer boot.Description) {
	d := &j.descriptions
	if answer.Pid != 0 {
		r.pid = answer.Pid
	}
	if !d.wants(answer.Serial) || answer.Pending || d.answered[r.number] {
		return
	}
	d.answered[r.number], d.heard = true, time.Now()
	d.report.Add(r.number, r.title(), answer.Text)
	j.checkDescriptions()
}

func (r *rank) title() string {
	if r.pid == 0 || r.status != "" {
		return r.String()
	}
	return fmt.Sprintf("%v, pid %d", r, r.pid)
}

func (j *job) workerDescribed(h *host, answer proto.WorkerDescription) {
	if j.descriptions.wants(answer.Serial) {
		j.descriptions.workers[h] = answer.Text
		j.checkDescriptions()
	}
}

func (d *descriptions) workerSilent(h *host) bool {
	_, answered := d.workers[h]
	return !answered && h.hasWorker && !h.done
}

func (j *job) checkDescriptions() {
	d := &j.descriptions
	if d.report == nil {
		return
	}
	for d.settled < len(j.ranks) && (d.answered[d.settled] || j.ranks[d.settled].status != "") {
		d.settled++
	}
	if d.settled == len(j.ranks) && !slices.ContainsFunc(j.hosts, d.workerSilent) {
		j.printDescriptions()
	}
}

func (j *job) printDescriptions() {
	const silent = "does not answer"
	d := &j.descriptions
	for _, r := range j.ranks {
		switch {
		case d.answered[r.number]:
		case r.status != "":
			d.report.Add(r.number, r.title(), r.status)
		default:
			d.report.Add(r.number, r.title(), silent)
		}
	}
	for _, h := range j.hosts {
		if d.workerSilent(h) {
			d.report.AddWorker(h.workerName(), silent)
		} else if text := d.workers[h]; text != "" {
			d.report.AddWorker(h.workerName(), text)
		}
	}
	j.printer.Note("gorun: what each rank is waiting for\n" + d.report.End())
	then := d.then
	*d = descriptions{serial: d.serial}
	if then != nil {
		then()
	}
}

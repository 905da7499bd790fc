package job

import (
	"slices"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot"
)

// describeTimeout is how long a rank or a worker has to say what it is waiting for.
const describeTimeout = 2 * time.Second

// descriptions collects what the ranks are waiting for.
type descriptions struct {
	serial int
	// answers is nil unless the ranks are being asked.
	answers map[*rank]string
	workers map[*host]string
	then    func()
}

// describeRanks prints what every rank is waiting for, and then calls then, if that is not nil.
func (j *job) describeRanks(then func()) {
	if then != nil {
		j.descriptions.then = then
	}
	if j.descriptions.answers != nil {
		return
	}
	j.descriptions.serial++
	j.descriptions.answers, j.descriptions.workers = map[*rank]string{}, map[*host]string{}
	serial := j.descriptions.serial
	j.sendAll(proto.Describe{Serial: serial})
	j.after(describeTimeout, func() {
		if j.descriptions.serial == serial && j.descriptions.answers != nil {
			j.printDescriptions()
		}
	})
	j.checkDescriptions()
}

func (j *job) described(r *rank, d boot.Description) {
	if d.Serial == j.descriptions.serial && j.descriptions.answers != nil {
		j.descriptions.answers[r] = d.Text
		j.checkDescriptions()
	}
}

func (j *job) workerDescribed(h *host, d proto.WorkerDescription) {
	if d.Serial == j.descriptions.serial && j.descriptions.answers != nil {
		j.descriptions.workers[h] = d.Text
		j.checkDescriptions()
	}
}

func (d *descriptions) workerSilent(h *host) bool {
	_, answered := d.workers[h]
	return !answered && h.hasWorker && !h.done
}

func (j *job) checkDescriptions() {
	silent := func(r *rank) bool {
		_, answered := j.descriptions.answers[r]
		return !answered && r.status == ""
	}
	if j.descriptions.answers != nil && !slices.ContainsFunc(j.ranks, silent) && !slices.ContainsFunc(j.hosts, j.descriptions.workerSilent) {
		j.printDescriptions()
	}
}

func (j *job) printDescriptions() {
	var b strings.Builder
	b.WriteString("gorun: what each rank is waiting for\n")
	for _, r := range j.ranks {
		text, answered := j.descriptions.answers[r]
		if r.status != "" {
			text = r.status
		} else if !answered {
			text = "does not answer"
		}
		b.WriteString(boot.Section(r.String(), text))
	}
	for _, h := range j.hosts {
		text := j.descriptions.workers[h]
		if j.descriptions.workerSilent(h) {
			text = "does not answer"
		}
		if text != "" {
			b.WriteString(boot.Section(h.workerName(), text))
		}
	}
	j.printer.Note(b.String())
	then := j.descriptions.then
	j.descriptions.answers, j.descriptions.then = nil, nil
	if then != nil {
		then()
	}
}

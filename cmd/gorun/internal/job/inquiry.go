package job

import (
	"slices"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot"
)

// inquiryWait is how long a rank has to say what it is waiting for.
const inquiryWait = 2 * time.Second

// An inquiry collects what the ranks are waiting for.
type inquiry struct {
	serial int
	// answers is nil unless an inquiry is under way.
	answers map[*rank]string
	then    func()
}

// inquire prints what every rank is waiting for, and then calls then, if that is not nil.
func (j *job) inquire(then func()) {
	if then != nil {
		j.inquiry.then = then
	}
	if j.inquiry.answers != nil {
		return
	}
	j.inquiry.serial++
	j.inquiry.answers = map[*rank]string{}
	serial := j.inquiry.serial
	j.sendAll(proto.Inquire{Serial: serial})
	j.after(inquiryWait, func() {
		if j.inquiry.serial == serial && j.inquiry.answers != nil {
			j.closeInquiry()
		}
	})
	j.checkInquiry()
}

func (j *job) described(r *rank, d boot.Description) {
	if d.Serial == j.inquiry.serial && j.inquiry.answers != nil {
		j.inquiry.answers[r] = d.Text
		j.checkInquiry()
	}
}

func (j *job) checkInquiry() {
	silent := func(r *rank) bool {
		_, answered := j.inquiry.answers[r]
		return !answered && r.status == ""
	}
	if j.inquiry.answers != nil && !slices.ContainsFunc(j.ranks, silent) {
		j.closeInquiry()
	}
}

func (j *job) closeInquiry() {
	var b strings.Builder
	b.WriteString("gorun: what each rank is waiting for\n")
	for _, r := range j.ranks {
		text, answered := j.inquiry.answers[r]
		if r.status != "" {
			text = r.status
		} else if !answered {
			text = "does not answer"
		}
		b.WriteString(boot.Section(r.String(), text))
	}
	j.printer.Note(b.String())
	then := j.inquiry.then
	j.inquiry.answers, j.inquiry.then = nil, nil
	if then != nil {
		then()
	}
}

package job

import (
	"fmt"
	"strings"

	"github.com/gorun-hpc/mpi/internal/boot"
)

// An abort is a rank's error. Under gorun the rank leaves it to gorun to print.
type abort struct {
	rank *rank
	boot.Failure
}

// otherErrors lists, once each, the ranks' errors that the final message does not mention. It leaves out those that
// only follow from another rank's failure, unless they are what ended the job.
func (j *job) otherErrors(finalMessage string) string {
	var reasons []string
	ranks := map[string][]*rank{}
	for _, a := range j.aborts {
		if strings.HasSuffix(finalMessage, " failed: "+a.Reason) || a.Follows != boot.NoTrouble && (!j.keepGoing || len(reasons) > 0) {
			continue
		}
		if ranks[a.Reason] == nil {
			reasons = append(reasons, a.Reason)
		}
		ranks[a.Reason] = append(ranks[a.Reason], a.rank)
	}
	var b strings.Builder
	for _, reason := range reasons {
		who := ranks[reason][0].String()
		if others := len(ranks[reason]) - 1; others > 0 {
			who += fmt.Sprintf(" and %d more", others)
		}
		fmt.Fprintf(&b, "gorun: %s also failed: %s\n", who, strings.TrimSpace(reason))
	}
	return b.String()
}

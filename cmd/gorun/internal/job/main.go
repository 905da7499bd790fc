// Package job is gorun's coordinator: it places ranks on hosts, starts an agent on each host, and turns the agents'
// reports into one exit status. It uses hostfile for placement, program for builds, dial to reach the agents, and
// output to print.
package job

import (
	_ "embed" // for the usage text
	"fmt"
	"os"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/agent"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/step"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
)

//go:embed usage.txt
var usage string

// Main runs gorun with the given arguments and returns its exit status.
func Main(args []string) int {
	offload.StandIn(offload.AsPlainWorker)
	if len(args) == 1 {
		switch args[0] {
		case proto.ModeAgent:
			return agent.Main()
		case proto.ModeKeeper:
			return finish(agent.Keep())
		case step.Mode:
			return finish(step.Task())
		}
	}
	o, err := parse(args)
	if err == nil && !o.help && !o.version {
		err = o.findSeat(args)
	}
	switch {
	case len(args) == 0:
		fmt.Fprint(os.Stderr, usage)
		return proto.StatusUsage
	case err != nil:
		return finish(proto.Errorf(proto.StatusUsage, "%v (see gorun --help)", err))
	case o.help:
		fmt.Print(usage)
		return 0
	case o.version:
		fmt.Println(settings.Version("gorun"))
		return 0
	case o.info:
		o.describeSeat()
		return finish(info(o))
	case o.dryRun:
		return finish(dryRun(o))
	case o.join.seat != nil:
		return finish(runJoined(o))
	}
	return finish(run(o, watchSignals(), nil))
}

// finish prints err, if there is one, and returns its exit status.
func finish(err error) int {
	if err == nil {
		return 0
	}
	exit := proto.AsExitError(err)
	fmt.Fprint(os.Stderr, finalMessage(exit.Text))
	return exit.Code
}

// finalMessage lays out a message so that its first line, which names the culprit, comes last.
func finalMessage(text string) string {
	if text == "" {
		return ""
	}
	headline, details, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if details != "" {
		details += "\n"
	}
	return details + "gorun: " + headline + "\n"
}

func warn(format string, args ...any) {
	statusline.Stderr.Print("gorun: warning: " + fmt.Sprintf(format, args...) + "\n")
}

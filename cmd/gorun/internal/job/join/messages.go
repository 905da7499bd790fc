package join

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot/control"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// An Application is the part of a Greeting with which a gorun asks for its seat.
type Application struct {
	// Worker, Workers, Slots and Nodes are as in Seat.
	Worker, Workers, Slots, Nodes int
	Release                       string
	// Command is the start of Seat.Command, for the user, and CommandSum stands for the whole.
	Command, CommandSum string
	// Timeout is as in Channel. It also sets the pace of heartbeats, so both ends need the same.
	Timeout time.Duration
	// Nonce lets the coordinator recognise a call of its own.
	Nonce string
}

func (s *Seat) greeting() Greeting {
	var words []string
	for _, word := range s.Command {
		if quoted := strconv.Quote(word); word == "" || strings.Contains(word, " ") || len(quoted) > len(word)+2 {
			word = quoted
		}
		words = append(words, word)
	}
	line := strings.Join(words, " ")
	return Greeting{Node: s.Node, Name: s.Name, Member: &Application{
		Worker: s.Worker, Workers: s.Workers, Slots: s.Slots, Nodes: s.Nodes, Timeout: s.Timeout,
		Release: fmt.Sprintf("%s (protocol %d)", settings.Release(), proto.Version),
		Command: fmt.Sprintf("%.1000s", line), CommandSum: fmt.Sprintf("%x", sha256.Sum256([]byte(line))),
	}}
}

// who names a member in a message.
func (g Greeting) who() string {
	if g.Member.Worker > 0 {
		return fmt.Sprintf("worker %d of node %d (%s)", g.Member.Worker, g.Node, g.Name)
	}
	return fmt.Sprintf("node %d (%s)", g.Node, g.Name)
}

// disagreement returns why two goruns cannot be of one job, or nil.
func disagreement(a, b Greeting) error {
	switch x, y := a.Member, b.Member; {
	case x.Release != y.Release:
		return proto.Errorf(proto.StatusUsage, "the releases of gorun differ: %s has %s, and %s has %s", a.who(), x.Release, b.who(), y.Release)
	case x.Nodes != y.Nodes:
		return proto.Errorf(proto.StatusUsage, "the nodes disagree on --nnodes: %s has %d, and %s has %d", a.who(), x.Nodes, b.who(), y.Nodes)
	case x.CommandSum != y.CommandSum:
		return proto.Errorf(proto.StatusUsage, "the command lines of %s and %s differ, in more than the flags for joining\n%[1]s: %[3]s\n%[2]s: %[4]s",
			a.who(), b.who(), x.Command, y.Command)
	case x.Timeout != y.Timeout:
		return proto.Errorf(proto.StatusUsage, "the nodes disagree on %s: %s has %v, and %s has %v", settings.LinkTimeout, a.who(), x.Timeout, b.who(), y.Timeout)
	case a.Node == b.Node && x.Workers != y.Workers:
		return sameSeat(a, b)
	}
	return nil
}

func sameSeat(a, b Greeting) error {
	return proto.Errorf(proto.StatusUsage, "two goruns have node rank %d, on %s and on %s", a.Node, a.Name, b.Name)
}

// The messages between the coordinator and the other goruns, its members. They change with proto.Version, except for
// outcome, which also tells a gorun of another release why it is refused.
type (
	// A rollCall is sent back by the member.
	rollCall struct{}
	// timeUp says that a member's limit has passed. The coordinator knows who is missing, and so ends the wait.
	timeUp struct{ Limit time.Duration }
	// formed says that all have come. Each node then calls again, for its agent.
	formed struct{}
	// signalled passes on a member's signal, by name because numbers differ between systems.
	signalled struct{ Name string }
	// agentless says that a member's agent has failed. Both ends send heartbeats from then on, in place of the agent's.
	agentless struct{}
	// outcome is the last message, with the status that the member is to exit with.
	outcome struct {
		Code int
		Text string
	}
)

func init() { control.Register(rollCall{}, timeUp{}, formed{}, signalled{}, agentless{}, outcome{}) }

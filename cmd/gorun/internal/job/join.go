package job

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/job/join"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// defaultJoinLimit leaves time for a pod's image to be pulled.
const defaultJoinLimit = 10 * time.Minute

// joinFlags are those with which goruns on several hosts form one job.
type joinFlags struct {
	join.Flags
	// limit is nil if not given.
	limit *time.Duration
	// uses counts how often each of these flags is given, by name.
	uses map[string]int

	// seat is nil unless this gorun joins.
	seat *join.Seat
	// nodes is nil until they have come.
	nodes []join.Node
}

func (f *joinFlags) define(fs *flagSet) {
	if f.uses == nil {
		f.uses = map[string]int{}
	}
	for names, set := range map[string]func(string) error{
		"nnodes": text(&f.Nodes), "node-rank node_rank": text(&f.Node), "coordinator": text(&f.Coordinator), "secret-file": text(&f.SecretFile),
		"join-timeout": func(s string) error { f.limit = new(time.Duration); return duration(f.limit)(s) },
	} {
		for name := range strings.FieldsSeq(names) {
			fs.value(name, func(s string) error { f.uses[name]++; return set(s) })
		}
	}
}

// others returns a command line without the flags for joining. A program's own flags of the same names stay.
func (f *joinFlags) others(args []string) (rest []string) {
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		if f.uses[name] == 0 || !strings.HasPrefix(args[i], "-") {
			rest = append(rest, args[i])
		} else if f.uses[name]--; !hasValue {
			i++
		}
	}
	return rest
}

// findSeat decides whether this gorun joins others.
func (o *options) findSeat(args []string) error {
	hostname, _ := os.Hostname()
	seat, err := join.FindSeat(o.join.Flags, os.Getenv, cmp.Or(hostname, "unnamed"))
	if seat == nil || err != nil {
		return err
	}
	if slices.ContainsFunc(o.apps, func(a app) bool { return a.hosts != nil }) {
		return fmt.Errorf("%s makes a job of the hosts that join it, which rules out --host and --hostfile", seat.Reason)
	}
	seat.Command, seat.Limit = o.join.others(args), min(defaultJoinLimit, cmp.Or(o.timeout, defaultJoinLimit))
	if o.join.limit != nil {
		seat.Limit = *o.join.limit
	}
	o.join.seat = seat
	if o.dryRun && !o.info {
		return nil
	}
	values := settings.FromEnviron(slices.Concat(os.Environ(), o.exports, o.apps[0].exports))
	if seat.Timeout, err = linkTimeout(values); err != nil {
		return err
	}
	return seat.Complete()
}

// describeSeat is the start of --info.
func (o *options) describeSeat() {
	if s := o.join.seat; s != nil && !s.Alone() {
		fmt.Printf("joins as node %d of %d, because of %s; node 0 listens at %s\n\n", s.Node, s.Nodes, s.Reason, s.Coordinator)
	}
}

// joinedLayout is newLayout for a job whose nodes join. Before they have, it takes them to be like this one.
func joinedLayout(o *options) *layout {
	l, p := &layout{options: o, byKey: map[string]*host{}}, new(hostPool)
	l.pools = []*hostPool{p}
	for i := range o.apps {
		p.apps = append(p.apps, i)
	}
	nodes, slots := o.join.nodes, 0
	for i := len(nodes); i < o.join.seat.Nodes; i++ {
		nodes = append(nodes, join.Node{Name: "node" + strconv.Itoa(i), Slots: o.join.seat.Slots})
	}
	if o.info {
		nodes = []join.Node{{Name: o.join.seat.Name}}
	}
	for _, node := range nodes {
		slots += node.Slots
	}
	n := l.wanted(p)
	for i, node := range nodes {
		entry := hostfile.Host{Name: node.Name, Slots: cmp.Or(o.perHost, node.Slots)}
		// Whoever has asked for these nodes wants them all used, which filling one after another would not do.
		if o.perHost == 0 && n > 0 && n != slots {
			if entry.Slots = (n + len(nodes) - 1 - i) / len(nodes); entry.Slots == 0 {
				break
			}
		}
		h := &host{Host: entry, local: i == 0}
		p.entries, l.hosts, l.byKey[entry.Key()] = append(p.entries, entry), append(l.hosts, h), h
	}
	return l
}

// runJoined is run for a gorun that joins others.
func runJoined(o *options) error {
	// These number the launcher's processes, and would be the same for all of a node's ranks.
	for _, name := range []string{"RANK", "LOCAL_RANK", "ROLE_RANK"} {
		os.Unsetenv(name)
	}
	seat, signals := o.join.seat, watchSignals()
	note := func(text string) { warn("%s", text) }
	switch {
	case seat.Alone():
		o.join.nodes = []join.Node{{Name: seat.Name, Slots: seat.Slots}}
		return run(o, signals, nil)
	case seat.Leads():
		c, err := seat.Lead(signals, note)
		if err != nil {
			return err
		}
		others := &others{Coordinator: c}
		err = run(o, c.Signals, others)
		c.Close(others.outcome(err))
		return err
	}
	ctx, stopWatching := interruptible(signals)
	member, err := seat.Join(ctx, note)
	stopWatching()
	if err := cmp.Or(err, context.Cause(ctx)); err != nil {
		return err
	}
	return member.Attend(signals, o.grace+2*stopTimeout)
}

// others stands for the goruns that join this one. Its methods do nothing if it is nil.
type others struct {
	*join.Coordinator
	// job is nil until the ranks start.
	job *job
}

// gather waits for the nodes, and returns a context that ends with the loss of one.
func (g *others) gather(ctx context.Context, o *options) (_ context.Context, err error) {
	if g == nil {
		return ctx, nil
	}
	o.join.nodes, err = g.Gather(ctx)
	ctx, cancel := context.WithCancelCause(ctx)
	g.OnLoss(func(cause proto.ExitError) { cancel(cause) })
	return ctx, err
}

// connect gives each host but this one its agent.
func (g *others) connect(ctx context.Context, s *setup) error {
	if g == nil {
		return nil
	}
	return each(ctx, s.hosts[1:], func(ctx context.Context, h *host) (err error) {
		if h.agent, err = g.Agent(ctx, slices.Index(s.hosts, h)); err != nil {
			return fmt.Errorf("cannot start on host %s: %w", h.Name, err)
		}
		return nil
	})
}

// watch has the loss of any gorun count as a failure, also of one that runs no ranks.
func (g *others) watch(j *job) {
	if g == nil {
		return
	}
	g.job, j.members = j, g.Members()
	if used, all := len(j.hosts), j.options.join.seat.Nodes; used < all {
		warn("the job's ranks run on only %d of its %d nodes", used, all)
	}
	g.OnLoss(func(cause proto.ExitError) {
		j.post(func() {
			j.record(&fault{ExitError: cause, since: time.Now()})
			if !j.keepGoing {
				j.failJob()
			}
		})
	})
}

// outcome returns what the others are to report, given run's error. That lacks the text that the job has printed.
func (g *others) outcome(err error) proto.ExitError {
	end := proto.AsExitError(cmp.Or(err, error(proto.ExitError{})))
	if g.job != nil && end.Code != 0 {
		end.Text = g.job.outcome().Text
	}
	return end
}

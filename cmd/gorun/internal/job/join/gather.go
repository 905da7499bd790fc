package join

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
	"github.com/gorun-hpc/mpi/internal/boot/control"
)

const (
	// remarkAfter is when a gorun says whom it waits for, so that a log does not stay empty for minutes.
	remarkAfter = 30 * time.Second
	// maxListed bounds the items of a list in a message.
	maxListed = 32
)

// A place is a seat's key.
type place struct{ node, worker int }

func (g Greeting) place() place { return place{g.Node, g.Member.Worker} }

// A roster says who has come.
type roster struct {
	// members holds those that have a seat, and everyone also their rivals and those that were refused.
	members  map[place]*member
	everyone map[*member]bool
	// nodes has the latest greeting of each node that has ever come, and seated counts the goruns that it has now.
	nodes  map[int]Greeting
	seated map[int]int
	// complete counts the nodes that have all their goruns.
	complete int
	// calling says that the roll has been called since the last change. unanswered counts the answers that are due.
	calling    bool
	unanswered int
}

func newRoster(own Greeting) roster {
	r := roster{members: map[place]*member{}, everyone: map[*member]bool{}, nodes: map[int]Greeting{}, seated: map[int]int{}}
	r.count(own, 1)
	return r
}

// count notes that a gorun has come or gone.
func (r *roster) count(g Greeting, change int) {
	if r.seated[g.Node] == g.Member.Workers {
		r.complete--
	}
	r.nodes[g.Node], r.calling = g, false
	if r.seated[g.Node] += change; r.seated[g.Node] == g.Member.Workers {
		r.complete++
	}
}

// A Node is one host of a job that has formed.
type Node struct {
	// Name differs from every other node's, since the ranks take hosts of one name to share memory.
	Name string
	// Slots is as in Seat.
	Slots int
}

// Gather waits until all goruns have come, and returns the nodes in the order of their ranks.
func (c *Coordinator) Gather(ctx context.Context) ([]Node, error) {
	defer statusline.Stderr.Begin("waiting for the other nodes").End()
	waiting, cancel := c.seat.limited(ctx)
	defer cancel()
	go c.findImpostor(waiting)
	defer time.AfterFunc(remarkAfter, func() {
		var missing string
		c.locked(func() { missing = c.missing() })
		c.warn("still waiting for " + missing)
	}).Stop()
	select {
	case <-c.formed:
	case <-c.broken.Done():
	case <-waiting.Done():
		if ctx.Err() != nil {
			return nil, fmt.Errorf("%w while node 0 waited for the others", context.Cause(ctx))
		}
		c.locked(func() { c.timeUp(c.seat.Limit) })
	}
	if err := context.Cause(c.broken); err != nil {
		return nil, err
	}
	nodes, uses := make([]Node, c.seat.Nodes), map[string]int{}
	for _, g := range c.nodes {
		uses[strings.ToLower(g.Name)]++
	}
	for i, g := range c.nodes {
		if nodes[i] = (Node{g.Name, g.Member.Slots}); uses[strings.ToLower(g.Name)] > 1 {
			nodes[i].Name += "#" + strconv.Itoa(i)
		}
	}
	return nodes, nil
}

// findImpostor calls the coordinator's address. If that leads to another gorun, one of the two has the wrong node rank,
// which neither would otherwise notice.
func (c *Coordinator) findImpostor(ctx context.Context) {
	conn, err := c.seat.Dial(ctx, []string{c.seat.Coordinator}, c.own)
	if err != nil {
		return
	}
	other := control.New(conn, conn)
	defer other.Close()
	message, _ := other.Receive(ctx)
	if refusal, ok := message.(outcome); ok {
		c.breakUp(proto.ExitError(refusal))
	}
}

// The methods below need mu.

func (c *Coordinator) hasFormed() bool {
	select {
	case <-c.formed:
		return true
	default:
		return false
	}
}

// apply gives a member its seat. A disagreement ends the job for all, because nobody can tell which side is right.
func (c *Coordinator) apply(m *member) {
	err := disagreement(c.own, m.Greeting)
	if err == nil && c.seated[m.Node] > 0 {
		err = disagreement(c.nodes[m.Node], m.Greeting)
	}
	switch holder := c.members[m.place()]; {
	case err != nil:
		c.breakUp(err)
	case m.place() == c.own.place():
		c.breakUp(sameSeat(c.own, m.Greeting))
	case holder == nil:
		c.members[m.place()] = m
		c.count(m.Greeting, 1)
		c.form()
	case holder.rival != nil && !holder.rival.gone:
		c.breakUp(sameSeat(holder.rival.Greeting, m.Greeting))
	default:
		// A host that has crashed has not closed its connection, so only an answer shows that there are two.
		holder.rival = m
		c.ask(holder)
		time.AfterFunc(answerLimit, func() {
			c.locked(func() {
				if holder.rival == m && !m.gone && holder.unanswered > 0 {
					holder.dismiss(proto.AsExitError(sameSeat(holder.Greeting, m.Greeting)))
					holder.conn.Close()
					c.lose(holder, nil)
				}
			})
		})
	}
}

func (c *Coordinator) ask(m *member) {
	m.unanswered++
	c.unanswered++
	m.conn.Send(rollCall{})
}

func (c *Coordinator) answered(m *member) {
	if m.gone {
		return
	}
	m.unanswered--
	c.unanswered--
	if m.rival != nil && !m.rival.gone {
		c.breakUp(sameSeat(m.Greeting, m.rival.Greeting))
	}
	c.form()
}

// form starts the job once all have come, and have then shown that they are still there.
func (c *Coordinator) form() {
	if c.complete < c.seat.Nodes || c.broken.Err() != nil || c.open.Err() != nil || c.hasFormed() {
		return
	}
	if !c.calling {
		c.calling = true
		for _, m := range c.members {
			c.ask(m)
		}
	}
	if c.unanswered == 0 {
		for _, m := range c.members {
			m.conn.Send(formed{})
		}
		close(c.formed)
	}
}

// lose frees a member's seat or, once the job has formed, ends that.
func (c *Coordinator) lose(m *member, cause error) {
	m.gone = true
	delete(c.everyone, m)
	switch {
	case c.members[m.place()] != m || c.open.Err() != nil:
	case c.hasFormed():
		c.breakUp(fmt.Errorf("lost %s: %w", m.who(), cause))
	default:
		delete(c.members, m.place())
		c.unanswered -= m.unanswered
		c.count(m.Greeting, -1)
		if m.rival != nil && !m.rival.gone {
			c.apply(m.rival)
		}
	}
}

func (c *Coordinator) timeUp(limit time.Duration) {
	if c.hasFormed() {
		return
	}
	text := fmt.Sprintf("waited %v in vain (--join-timeout) for %s", limit, c.missing())
	if trouble := c.listener.Trouble(); trouble != "" {
		text += "; " + trouble
	}
	var came []string
	for node := range c.seat.Nodes {
		if c.seated[node] > 0 {
			came = append(came, fmt.Sprintf("%d (%s)", node, c.nodes[node].Name))
		}
	}
	c.breakUp(proto.Errorf(proto.StatusTimeout, "%s\nthese nodes have come: %s", text, list(came)))
}

// missing lists the nodes that hold the job up, with all that is known of them.
func (c *Coordinator) missing() string {
	var items []string
	silent := map[int]bool{}
	for _, m := range c.members {
		silent[m.Node] = silent[m.Node] || m.unanswered > 0
	}
	for node := 0; node < c.seat.Nodes; node++ {
		g, known := c.nodes[node]
		switch {
		case known && c.seated[node] == 0:
			items = append(items, fmt.Sprintf("node %d (%s, which came and left)", node, g.Name))
		case known && c.seated[node] < g.Member.Workers:
			items = append(items, fmt.Sprintf("node %d (%s, with %d of %d workers)", node, g.Name, c.seated[node], g.Member.Workers))
		case silent[node]:
			items = append(items, fmt.Sprintf("node %d (%s, which came and does not answer)", node, g.Name))
		case !known:
			first := node
			for node+1 < c.seat.Nodes && c.nodes[node+1].Member == nil {
				node++
			}
			if node > first+2 {
				items = append(items, c.unknown(first)+" to "+c.unknown(node))
			} else {
				items, node = append(items, c.unknown(first)), first
			}
		}
	}
	return list(items)
}

// unknown names a node that has never come.
func (c *Coordinator) unknown(node int) string {
	if c.seat.podPrefix != "" {
		return fmt.Sprintf("node %d (%s%[1]d)", node, c.seat.podPrefix)
	}
	return fmt.Sprint("node ", node)
}

func list(items []string) string {
	if len(items) > maxListed {
		items = append(items[:maxListed], fmt.Sprintf("and %d more", len(items)-maxListed))
	}
	return strings.Join(items, ", ")
}

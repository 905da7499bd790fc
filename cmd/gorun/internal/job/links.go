package job

import (
	"cmp"
	"fmt"
	"time"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/boot"
	"github.com/gorun-hpc/mpi/internal/offload"
)

// A rank cannot tell a peer's death from a broken link, so it reports the loss, and gorun asks the peer. The link is
// broken if the peer answers, or has reported the same loss. With --keep-going gorun then evicts one end, so that the
// remaining ranks can treat every loss as a death.

// A loss is a rank's report that it has lost a peer.
type loss struct {
	reporter *rank
	// peer is a rank's number or, from the job's size upwards, a shard of a host's worker.
	peer  int
	cause string
	since time.Time
}

// links is what gorun knows of the links between the job's processes.
type links struct {
	// open holds the losses whose peer has neither answered nor ended, by peer and reporter.
	open map[int]map[int]loss
	// first is the earliest report, and firstBy has each rank's earliest.
	first   *loss
	firstBy map[int]loss
	// The numbers of broken links that each rank and host has been an end of.
	byRank map[*rank]int
	byHost map[*host]int
	// announced holds the shards whose end the ranks have been told of.
	announced map[int]bool
}

func (j *job) peerName(peer int) string {
	if peer < len(j.ranks) {
		return j.ranks[peer].String()
	}
	return j.hostOf(peer).workerName()
}

func (h *host) workerName() string {
	if offload.IsService(h.worker) {
		return fmt.Sprintf("the DPU worker at %s, of host %s", h.worker, h.Name)
	}
	return "the DPU worker on host " + h.Name
}

// hostOf returns nil for a peer that is not part of the job.
func (j *job) hostOf(peer int) *host {
	if peer < len(j.ranks) {
		return j.ranks[peer].host
	}
	for _, h := range j.hosts {
		if h.index == offload.IndexOf(len(j.ranks), btl.PeerID(peer)) {
			return h
		}
	}
	return nil
}

func (j *job) lossReported(r *rank, m boot.Loss) {
	if earlier, mutual := j.links.take(r.number, m.Peer); mutual {
		j.linkBroke(earlier)
		return
	}
	h := j.hostOf(m.Peer)
	if h == nil || r.fault != nil || j.linkUnneeded(r, m.Peer) {
		return
	}
	l := loss{reporter: r, peer: m.Peer, cause: m.Cause, since: time.Now()}
	j.links.remember(l)
	if j.ending {
		return
	}
	if j.links.first == nil {
		j.links.first = &l
	}
	probe := proto.Probe{Rank: proto.Worker, Probe: boot.Probe{Reporter: r.number, Peer: l.peer}}
	if l.peer < len(j.ranks) {
		if peer := j.ranks[l.peer]; peer.fault != nil || peer.gone {
			j.announceDeparture(peer)
			return
		}
		probe.Rank = l.peer
	} else if h.done {
		j.announceShard(h, l.peer)
		return
	}
	j.links.add(l)
	h.agent.Send(probe)
}

// linkUnneeded reports whether both ends of a link are done with it.
func (j *job) linkUnneeded(r *rank, peer int) bool {
	return r.finished && (peer >= len(j.ranks) || j.ranks[peer].finished)
}

func (j *job) answered(m boot.Alive) {
	if l, open := j.links.take(m.Peer, m.Reporter); open {
		j.linkBroke(l)
	}
}

// closeLossReports closes the reports about a rank that has failed or gone.
func (j *job) closeLossReports(r *rank) {
	if len(j.links.open[r.number]) > 0 {
		delete(j.links.open, r.number)
		j.announceDeparture(r)
		j.release()
	}
}

// closeWorkerLossReports closes the reports about the worker of a lost host, which nobody is left to answer.
func (j *job) closeWorkerLossReports(h *host) {
	for peer := range j.links.open {
		if peer >= len(j.ranks) && j.hostOf(peer) == h {
			delete(j.links.open, peer)
			j.announceShard(h, peer)
			j.release()
		}
	}
}

// announceShard tells the ranks, once, that a worker's shard has gone with its host and all the ranks that it served.
func (j *job) announceShard(h *host, peer int) {
	if !j.keepGoing || j.links.announced[peer] {
		return
	}
	if j.links.announced == nil {
		j.links.announced = map[int]bool{}
	}
	j.links.announced[peer] = true
	j.sendAll(proto.Broadcast{Message: boot.PeerFailed{Rank: peer, Cause: "lost host " + h.Name}})
}

// announceDeparture announces a rank that has stopped waiting in Close and left. That is no failure, but the ranks
// that have lost it are waiting to hear what happened.
func (j *job) announceDeparture(r *rank) {
	if r.fault == nil && r.finished {
		j.announce(r, fmt.Sprintf("%v has left the job", r))
	}
}

func (j *job) brokenLink(l loss) *fault {
	return &fault{since: l.since, ExitError: proto.Errorf(proto.StatusFailed, "the link from %v to %s broke: %s", l.reporter, j.peerName(l.peer), l.cause)}
}

func (j *job) linkBroke(l loss) {
	defer j.release()
	ends := []*rank{l.reporter}
	if l.peer < len(j.ranks) {
		ends = append(ends, j.ranks[l.peer])
	}
	canEvict := j.keepGoing && !j.failing && !j.ending
	for _, r := range ends {
		if r.evicted {
			return
		}
		if r.gone {
			j.announceDeparture(r)
		}
		canEvict = canEvict && r.fault == nil && !r.gone
	}
	f := j.brokenLink(l)
	j.record(f)
	switch {
	case !j.keepGoing:
		j.failJob()
	case canEvict && len(ends) == 1:
		j.evict(l.reporter, f) // a job cannot do without a worker
	case canEvict:
		j.evict(j.links.choose(ends[0], ends[1]), f)
	}
}

// evict has a rank killed. The others are told once it is dead, so that it holds no lock and writes no memory after that.
func (j *job) evict(r *rank, f *fault) {
	f.Text += fmt.Sprintf("; rank %d was evicted", r.number)
	r.fault, r.evicted = f, true
	r.host.agent.Send(proto.Evict{Rank: r.number})
}

// choose counts a broken link, and returns the end to evict: the one whose rank, or else whose host, has had more
// broken links. That way a rank or a host that is cut off cannot have all the others evicted.
func (l *links) choose(a, b *rank) *rank {
	if l.byRank == nil {
		l.byRank, l.byHost = map[*rank]int{}, map[*host]int{}
	}
	for _, r := range []*rank{a, b} {
		l.byRank[r]++
		l.byHost[r.host]++
	}
	if cmp.Or(l.byRank[a]-l.byRank[b], l.byHost[a.host]-l.byHost[b.host], a.number-b.number) > 0 {
		return a
	}
	return b
}

func (l *links) remember(report loss) {
	if l.firstBy == nil {
		l.firstBy = map[int]loss{}
	}
	if _, known := l.firstBy[report.reporter.number]; !known {
		l.firstBy[report.reporter.number] = report
	}
}

// origin returns the loss that led to the first one reported. A rank that fails because it has lost a peer is lost to
// others in turn, and their reports may arrive before its own.
func (l *links) origin() loss {
	at, seen := *l.first, map[*rank]bool{}
	for {
		seen[at.reporter] = true
		earlier, ok := l.firstBy[at.peer]
		if !ok || earlier.reporter.fault == nil || seen[earlier.reporter] {
			return at
		}
		at = earlier
	}
}

func (l *links) add(report loss) {
	if l.open == nil {
		l.open = map[int]map[int]loss{}
	}
	if l.open[report.peer] == nil {
		l.open[report.peer] = map[int]loss{}
	}
	l.open[report.peer][report.reporter.number] = report
}

func (l *links) take(peer, reporter int) (loss, bool) {
	report, open := l.open[peer][reporter]
	delete(l.open[peer], reporter)
	if len(l.open[peer]) == 0 {
		delete(l.open, peer)
	}
	return report, open
}

package agent

import "github.com/gorun-hpc/mpi/cmd/internal/proto"

// jobProfiles is how many bytes of profiles gorun may have to hold, besides one from each host.
const jobProfiles = 256 << 20

// profiles queues the ranks' CPU profiles. They all arrive at the job's end and gorun writes one at a time, so sending
// them at once could exhaust its memory.
type profiles struct {
	waiting []proto.Profile
	// unwritten counts the bytes that gorun has yet to take.
	unwritten int
	// then, if not nil, is called once none is waiting.
	then func()
}

func (a *agent) queueProfile(rank int, data []byte) {
	a.profiles.waiting = append(a.profiles.waiting, proto.Profile{Rank: rank, Data: data})
	a.sendProfiles()
}

func (a *agent) profileTaken(size int) {
	a.profiles.unwritten -= size
	a.sendProfiles()
}

// afterProfiles calls then once all profiles so far have been sent.
func (a *agent) afterProfiles(then func()) {
	a.profiles.then = then
	a.sendProfiles()
}

func (a *agent) sendProfiles() {
	p, share := &a.profiles, jobProfiles*len(a.plan.Ranks)/a.plan.Size
	for len(p.waiting) > 0 && p.unwritten <= share {
		p.unwritten += len(p.waiting[0].Data)
		a.gorun.Send(p.waiting[0])
		p.waiting = p.waiting[1:]
	}
	if then := p.then; then != nil && len(p.waiting) == 0 {
		p.then = nil
		then()
	}
}

package offload

import "sync"

// pings holds the callbacks of the pings that have not been answered, oldest first.
type pings struct {
	mu      sync.Mutex
	waiting []func()
}

// Ping calls answered once the worker has shown that it is still alive, which may be never. answered must not block.
func (s *Session) Ping(answered func()) {
	s.pings.mu.Lock()
	s.pings.waiting = append(s.pings.waiting, answered)
	s.pings.mu.Unlock()
	go func() { _ = s.send(tellTime) }() // if this fails, so does the reading
}

func (p *pings) answer() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) > 0 {
		p.waiting[0]()
		p.waiting = p.waiting[1:]
	}
}

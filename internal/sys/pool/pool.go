package pool

// A Pool recycles objects under its owner's lock, where it is cheaper than a sync.Pool.
type Pool[T any] struct {
	free []*T
}

// maxPooled bounds what a burst leaves behind.
const maxPooled = 4096

// Get returns an object as it was given to Put, or else a zero one.
func (p *Pool[T]) Get() *T {
	n := len(p.free)
	if n == 0 {
		return new(T)
	}
	v := p.free[n-1]
	p.free = p.free[:n-1]
	return v
}

// Put keeps v for a later Get.
func (p *Pool[T]) Put(v *T) {
	if len(p.free) < maxPooled {
		p.free = append(p.free, v)
	}
}

package trace

// A Traffic is a family of operations, with a traffic matrix of its own.
type Traffic int

// The families of operations. TrafficKinds is their number.
const (
	Messages Traffic = iota
	OneSided
	Appends
	Scatters
	Calls
	TrafficKinds
)

func (k Traffic) String() string {
	return [TrafficKinds]string{"messages", "puts, gets and atomics", "appends", "scatters", "calls of procedures"}[k]
}

func kindOf(op string) Traffic {
	switch op {
	case "send":
		return Messages
	case "append":
		return Appends
	case "scatter":
		return Scatters
	case "call":
		return Calls
	}
	return OneSided
}

// A Flow is what a process issued of one kind to one peer.
type Flow struct {
	To   int
	Kind Traffic
	Count
}

// Flows returns the counters that are kept by peer, summed over the transports.
func (t *Counters) Flows() []Flow {
	sums := map[Flow]Count{}
	for k, c := range t.counts {
		if c.Ops != 0 {
			f := Flow{To: k.peer, Kind: kindOf(k.op)}
			sums[f] = Count{sums[f].Ops + c.Ops, sums[f].Bytes + c.Bytes}
		}
	}
	flows := make([]Flow, 0, len(sums))
	for f, sum := range sums {
		flows = append(flows, Flow{f.To, f.Kind, sum})
	}
	return flows
}

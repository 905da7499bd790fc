package hostfile

import (
	"cmp"
	"errors"
	"fmt"
)

// ParseList reads hosts separated by commas. A bare name has one slot, and a host's slots are taken together.
func ParseList(text string) ([]Host, error) {
	var l list
	for _, item := range splitList(text) {
		m, err := parseHost(item)
		if err == nil {
			err = l.add(m)
		}
		if err != nil {
			return nil, err
		}
	}
	l.slotEach = true
	hosts, err := l.hosts()
	return Merge(hosts), err
}

// Merge returns a list with one entry for each host, where it is first named.
func Merge(hosts []Host) []Host {
	var merged []Host
	index := map[string]int{}
	for _, h := range hosts {
		if i, known := index[h.Key()]; known {
			merged[i].Slots += h.Slots
		} else {
			index[h.Key()], merged = len(merged), append(merged, h)
		}
	}
	return merged
}

// Adopt takes the settings that h lacks from another mention of the same machine.
func (h *Host) Adopt(other Host) error {
	return cmp.Or(adopt(h.Name, "user", &h.User, other.User), adopt(h.Name, "port", &h.Port, other.Port), adopt(h.Name, "dpu", &h.DPU, other.DPU))
}

func adopt[T comparable](host, key string, own *T, other T) error {
	*own = cmp.Or(*own, other)
	if cmp.Or(other, *own) != *own {
		return fmt.Errorf("host %s is listed both with %s=%v and with %[2]s=%[4]v", host, key, *own, other)
	}
	return nil
}

// A list gathers mentions. What a bare name means is known only after the last.
type list struct {
	shares   []share
	machines map[string]*machine
	// names counts the mentions, with their ranges expanded.
	names int
	// slotEach says that every bare name stands for one slot.
	slotEach bool
}

// A share is the slots of one mention, or 0 if it gives no number.
type share struct {
	*machine
	slots int
	bare  bool
}

// A machine sums up the mentions of one host.
type machine struct {
	Host
	shares     int
	bare, auto bool
	// total and limit take a bare name for one slot, and a share without max_slots for full.
	total, limit int
	limited      bool
}

var errTooManyNames = fmt.Errorf("more than %d names are listed", MaxRanks)

func (l *list) add(m mention) error {
	names, err := expand(m.Name, MaxHosts)
	if err != nil {
		return err
	}
	if l.names += len(names); l.names > MaxRanks {
		return errTooManyNames
	}
	for _, m.Name = range names {
		if err := l.addOne(m); err != nil {
			return err
		}
	}
	return nil
}

func (l *list) addOne(m mention) error {
	h := l.machines[m.Key()]
	if h == nil {
		if len(l.machines) == MaxHosts {
			return errTooMany
		}
		if l.machines == nil {
			l.machines = map[string]*machine{}
		}
		h = &machine{Host: Host{Name: m.Name}}
		l.machines[m.Key()] = h
	}
	if err := h.Adopt(m.Host); err != nil || m.idle {
		return err
	}
	// A bare name that comes twice is how batch systems write a slot on each line.
	l.slotEach = l.slotEach || h.bare && !m.counted
	h.bare, h.auto = h.bare || !m.counted, h.auto || m.counted && m.Slots == 0
	h.shares++
	h.total += max(m.Slots, 1)
	h.limit += max(m.MaxSlots, m.Slots, 1)
	h.limited = h.limited || m.MaxSlots > 0
	switch {
	case h.auto && h.shares > 1:
		return fmt.Errorf("host %s is listed both with a slot per core and with more", h.Name)
	case h.total > MaxRanks:
		return fmt.Errorf("host %s has more than %d slots", h.Name, MaxRanks)
	}
	l.shares = append(l.shares, share{machine: h, slots: m.Slots, bare: !m.counted})
	return nil
}

// hosts returns an entry for each run of slots on one host.
func (l *list) hosts() ([]Host, error) {
	switch {
	case len(l.machines) == 0:
		return nil, errors.New("no hosts are listed")
	case len(l.shares) == 0:
		return nil, errors.New("no host has a slot")
	}
	var hosts []Host
	for i, s := range l.shares {
		h := s.Host
		h.Slots = s.slots
		if s.bare && (l.slotEach || s.shares > 1) {
			h.Slots = 1
		}
		if s.limited {
			h.MaxSlots = s.limit
		}
		if i > 0 && l.shares[i-1].machine == s.machine {
			hosts[len(hosts)-1].Slots += h.Slots
		} else {
			hosts = append(hosts, h)
		}
	}
	return hosts, nil
}

// Package hostfile reads lists of hosts, in Open MPI's and MPICH's dialects, and places ranks on them for package job.
package hostfile

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"
)

// MaxRanks bounds every count of ranks or slots.
const MaxRanks = 1 << 20

// maxName is the longest name that DNS allows.
const maxName = 253

// A Host is a machine and its room for ranks.
type Host struct {
	Name, User string
	// Port is where ssh connects, or 0 for its own choice.
	Port int
	// Slots is 0 for one slot per core.
	Slots int
	// MaxSlots is a limit that oversubscription respects, or 0.
	MaxSlots int
	// DPU is the host's own choice of worker, if it has one.
	DPU string
}

// Key is equal for names that differ only in spelling.
func (h Host) Key() string {
	if addr, err := netip.ParseAddr(h.Name); err == nil {
		return addr.String()
	}
	return strings.ToLower(h.Name)
}

// Login returns the host as ssh wants it.
func (h Host) Login() string {
	if h.User == "" {
		return h.Name
	}
	return h.User + "@" + h.Name
}

// ParseList reads hosts separated by commas. A bare name has one slot.
func ParseList(text string) ([]Host, error) {
	var hosts list
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item == "" {
			continue
		}
		h, err := parseHost(item)
		if err != nil {
			return nil, err
		}
		h.Slots = cmp.Or(h.Slots, 1)
		if err := hosts.add(h); err != nil {
			return nil, err
		}
	}
	return hosts.result()
}

// parseHost reads [USER@]HOST[:SLOTS].
func parseHost(text string) (h Host, err error) {
	rest := text
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		h.User, rest = rest[:at], rest[at+1:]
		if !validUser(h.User) {
			return h, fmt.Errorf("%q is not a user name", h.User)
		}
	}
	var slots string
	var counted bool
	switch {
	case strings.HasPrefix(rest, "["):
		var closed bool
		h.Name, rest, closed = strings.Cut(rest[1:], "]")
		slots, counted = strings.CutPrefix(rest, ":")
		if !closed || !counted && rest != "" || !strings.Contains(h.Name, ":") {
			return h, fmt.Errorf("%q: want [IPV6-ADDRESS] or [IPV6-ADDRESS]:SLOTS", text)
		}
	case strings.Count(rest, ":") > 1:
		h.Name = rest
	default:
		h.Name, slots, counted = strings.Cut(rest, ":")
	}
	if err := checkName(h.Name); err != nil {
		return h, err
	}
	if counted {
		h.Slots, err = parseCount("slots of "+h.Name, slots)
	}
	return h, err
}

// checkName accepts only names that neither a shell nor ssh could take for an option or a command.
func checkName(name string) error {
	switch {
	case strings.HasPrefix(name, "-"):
		return fmt.Errorf("host %q starts with \"-\", which ssh would take for an option", name)
	case len(name) > maxName:
		return fmt.Errorf("host name %.20q... is longer than %d bytes", name, maxName)
	case strings.Contains(name, ":"):
		if _, err := netip.ParseAddr(name); err != nil || !madeOf(name, ":.%_-") {
			return fmt.Errorf("%q is neither HOST:SLOTS nor an IPv6 address", name)
		}
	case !madeOf(name, "._-"):
		return fmt.Errorf("%+q is not a host name", name)
	}
	return nil
}

func validUser(user string) bool { return madeOf(user, "._-@") && user[0] != '-' }

// madeOf reports whether text has ASCII letters, digits or the given marks, and nothing else.
func madeOf(text, marks string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(marks, r)
	})
}

func parseCount(what, text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > MaxRanks {
		return 0, fmt.Errorf("%s: %q is not a number from 1 to %d", what, text, MaxRanks)
	}
	return n, nil
}

// A list gathers hosts in the order of their first mention.
type list struct {
	hosts []Host
	index map[string]int
}

// add adds up the slots of repeats. A repeated bare name counts once per
// mention, which is how batch systems write a host's share.
func (l *list) add(h Host) error {
	i, repeated := l.index[h.Key()]
	if !repeated {
		if l.index == nil {
			l.index = map[string]int{}
		}
		l.index[h.Key()] = len(l.hosts)
		l.hosts = append(l.hosts, h)
		return nil
	}
	old := &l.hosts[i]
	for _, pair := range [][2]string{{old.User, h.User}, {old.DPU, h.DPU}} {
		if pair[0] != "" && pair[1] != "" && pair[0] != pair[1] {
			return fmt.Errorf("host %s is listed both with %s and with %s", h.Name, pair[0], pair[1])
		}
	}
	old.User, old.DPU = cmp.Or(old.User, h.User), cmp.Or(old.DPU, h.DPU)
	oldSlots, newSlots := max(old.Slots, 1), max(h.Slots, 1)
	if old.MaxSlots > 0 || h.MaxSlots > 0 {
		old.MaxSlots = cmp.Or(old.MaxSlots, oldSlots) + cmp.Or(h.MaxSlots, newSlots)
	}
	old.Slots = oldSlots + newSlots
	if old.Slots > MaxRanks {
		return fmt.Errorf("host %s has more than %d slots", h.Name, MaxRanks)
	}
	return nil
}

func (l *list) result() ([]Host, error) {
	if len(l.hosts) == 0 {
		return nil, errors.New("no hosts are listed")
	}
	return l.hosts, nil
}

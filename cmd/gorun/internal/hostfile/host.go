// Package hostfile reads lists of hosts, as launchers and batch systems write them, and places ranks on them for
// package job.
package hostfile

import (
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

// A Host is a machine and some room for ranks on it. A list of hosts is in the ranks' order, so it may name a machine
// several times. Those entries differ only in Slots.
type Host struct {
	Name, User string
	// Port is where ssh connects, or 0 for its own choice.
	Port int
	// Slots is 0 for one slot per core.
	Slots int
	// MaxSlots is the most ranks that the machine may get in all, or 0.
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

// A mention is what a list says in one place. Its Name may hold ranges.
type mention struct {
	Host
	// counted says that the slots are given, be it as 0 or as auto.
	counted bool
	// idle says that they are given as 0.
	idle bool
}

// parseHost reads [USER@]HOST[:SLOTS].
func parseHost(text string) (m mention, err error) {
	rest := text
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		m.User, rest = rest[:at], rest[at+1:]
		if !validUser(m.User) {
			return m, fmt.Errorf("%q is not a user name", m.User)
		}
	}
	var slots string
	var counted bool
	switch inside, after, closed := strings.Cut(rest, "]"); {
	case strings.HasPrefix(inside, "[") && strings.Contains(inside, ":"):
		m.Name = inside[1:]
		slots, counted = strings.CutPrefix(after, ":")
		if !closed || !counted && after != "" {
			return m, fmt.Errorf("%q: want [IPV6-ADDRESS] or [IPV6-ADDRESS]:SLOTS", text)
		}
	case strings.Count(rest, ":") > 1 || strings.LastIndexByte(rest, ':') < strings.LastIndexByte(rest, ']'):
		m.Name = rest
	default:
		m.Name, slots, counted = strings.Cut(rest, ":")
	}
	if counted {
		err = m.count(slots)
	}
	return m, err
}

// count sets the slots.
func (m *mention) count(text string) error {
	if m.counted {
		return fmt.Errorf("the number of slots of %s is given twice", m.Name)
	}
	m.counted = true
	if text == "*" || strings.EqualFold(text, "auto") {
		return nil
	}
	var err error
	m.Slots, err = ParseNumber("slots of "+m.Name, text, 0, MaxRanks)
	m.idle = m.Slots == 0
	return err
}

// checkName accepts only names that neither a shell nor ssh could take for an option or a command.
func checkName(name string) error {
	switch {
	case strings.HasPrefix(name, "-"):
		return fmt.Errorf("host %q starts with \"-\", which ssh would take for an option", name)
	case strings.HasPrefix(name, "^"):
		return fmt.Errorf("%q: to keep ranks off a host, list it only with 0 slots", name)
	case strings.HasPrefix(name, "+"):
		return fmt.Errorf("%q: want the host's name, not its place in the allocation", name)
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

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// ParseNumber reads a number within bounds. Its error starts with what.
func ParseNumber(what, text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s: %q is not a number from %d to %d", what, text, least, most)
	}
	return n, nil
}

package hostfile

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/internal/settings"
)

// parseLine reads one of:
//
//	HOST[,HOST]... [SLOTS] [KEY=VALUE]...
//	HOST SLOTS HOST SLOTS...      LSF's pairs
//	HOST SLOTS QUEUE [BINDING]    Grid Engine's columns
func parseLine(line string) ([]mention, error) {
	words := strings.Fields(strings.ReplaceAll(line, "=", " = "))
	var pairs []string
	if equals := slices.Index(words, "="); equals >= 0 {
		words, pairs = words[:max(equals-1, 0)], words[max(equals-1, 0):]
	}
	switch {
	case len(words) == 0:
		return nil, fmt.Errorf("want a host before %s=", strings.Trim(pairs[0], "="))
	case words[0] == "rank" && len(pairs) > 0 && isNumber(pairs[0]):
		return nil, errors.New("this is a rankfile: list each rank's host on a line of its own, and bind with --bind-to")
	case isGridEngine(words):
		words = words[:2]
	}
	var mentions []mention
	for pair := range slices.Chunk(words, 2) {
		if last := pair[len(pair)-1]; len(words) > 1 && (len(pair) == 1 || !isNumber(last)) {
			return nil, fmt.Errorf("%q: want one host per line, then a number or settings such as slots=4; or pairs of a host and a number", last)
		}
		items := splitList(pair[0])
		for _, item := range items {
			if isNumber(item) && (len(items) > 1 || len(words) > 1) {
				return nil, fmt.Errorf("%q: want a host's name first, and its slots after a space or a colon", item)
			}
			m, err := parseHost(item)
			if err == nil && len(pair) == 2 {
				err = m.count(pair[1])
			}
			if err == nil {
				err = m.setAll(pairs)
			}
			if err != nil {
				return nil, err
			}
			if mentions = append(mentions, m); len(mentions) > MaxRanks {
				return nil, errTooManyNames
			}
		}
	}
	return mentions, nil
}

// isGridEngine tells columns from pairs by the third word, which names a queue, as a rule on the same host.
func isGridEngine(words []string) bool {
	if len(words) != 3 && len(words) != 4 {
		return false
	}
	queue, on, isInstance := strings.Cut(words[2], "@")
	if len(words) == 4 && isNumber(words[3]) {
		return isInstance && strings.EqualFold(ShortName(on), ShortName(words[0]))
	}
	return isInstance || strings.HasSuffix(queue, ".q") || len(words) == 4 && (words[3] == "UNDEFINED" || words[3] == "<NULL>")
}

// ShortName returns a host's name without its domain.
func ShortName(name string) string {
	short, _, _ := strings.Cut(name, ".")
	return short
}

// setAll applies the words KEY, "=", VALUE, and so on.
func (m *mention) setAll(words []string) error {
	for setting := range slices.Chunk(words, 3) {
		if len(setting) < 3 || setting[1] != "=" {
			return fmt.Errorf("%q: want one host per line, then settings such as slots=4", setting[0])
		}
		if err := m.set(setting[0], setting[2]); err != nil {
			return err
		}
	}
	switch {
	case m.MaxSlots == 0:
	case !m.counted:
		m.Slots, m.counted = m.MaxSlots, true
	case m.Slots > m.MaxSlots:
		return fmt.Errorf("slots=%d exceeds max_slots=%d", m.Slots, m.MaxSlots)
	}
	return nil
}

func (m *mention) set(key, value string) (err error) {
	var repeated bool
	switch strings.ReplaceAll(strings.ToLower(key), "-", "_") {
	case "slots", "cpu", "count":
		return m.count(value)
	case "max_slots", "slots_max", "max_cpu", "cpu_max", "max_count", "count_max":
		repeated = m.MaxSlots != 0
		m.MaxSlots, err = ParseNumber(key, value, 1, MaxRanks)
	case "user", "username", "user_name":
		repeated = m.User != ""
		m.User = value
		if !validUser(value) {
			err = fmt.Errorf("%q is not a user name", value)
		}
	case "port":
		repeated = m.Port != 0
		m.Port, err = ParseNumber(key, value, 1, math.MaxUint16)
	case "dpu":
		repeated = m.DPU != ""
		m.DPU = value
		if err = settings.CheckPlacement(value); err != nil {
			err = fmt.Errorf("%s=%s: %w", key, value, err)
		}
	case "binding":
		err = fmt.Errorf("%s= is not supported: use --bind-to, which applies to all hosts", key)
	case "ifhn", "iface":
		err = fmt.Errorf("%s= is not supported: name the interfaces or subnets in %s", key, settings.TCPInterfaces)
	case "boards", "sockets", "sockets_per_board", "cores", "cores_per_socket":
		err = fmt.Errorf("%s= is not supported: gorun reads each host's topology, and slots=N gives its number of ranks", key)
	default:
		err = fmt.Errorf("unknown setting %q: want slots, max_slots, user, port or dpu", key)
	}
	if repeated {
		err = cmp.Or(err, fmt.Errorf("%s is given twice", key))
	}
	return err
}

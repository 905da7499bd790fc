package hostfile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf16"
)

// maxFile bounds a hostfile's size.
const maxFile = 16 << 20

// Read reads a hostfile.
func Read(path string) ([]Host, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Parse(path, f)
}

// Parse reads a hostfile's content. Errors start with name and the line's number.
func Parse(name string, r io.Reader) ([]Host, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFile {
		return nil, fmt.Errorf("%s: larger than %d MiB, so hardly a hostfile", name, maxFile>>20)
	}
	var hosts list
	number := 0
	for line := range strings.Lines(decode(data)) {
		number++
		line, _, _ = strings.Cut(line, "#")
		if strings.TrimSpace(line) == "" {
			continue
		}
		h, err := parseLine(line)
		if err == nil {
			err = hosts.add(h)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	all, err := hosts.result()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return all, nil
}

// decode returns UTF-8 with "\n" line ends, whatever editor saved the file.
func decode(data []byte) string {
	text := string(data)
	var order binary.ByteOrder
	switch {
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		order = binary.BigEndian
	}
	if order != nil {
		units := make([]uint16, len(data)/2)
		for i := range units {
			units[i] = order.Uint16(data[2*i:])
		}
		text = string(utf16.Decode(units))
	}
	// Joining files with cat leaves byte-order marks in the middle.
	return strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(text)
}

// parseLine reads a host and its KEY=VALUE settings, with any spaces around "=".
func parseLine(line string) (Host, error) {
	words := strings.Fields(strings.ReplaceAll(line, "=", " = "))
	if len(words) > 1 && words[1] == "=" {
		return Host{}, fmt.Errorf("want a host before %s=", words[0])
	}
	h, err := parseHost(words[0])
	if err != nil {
		return h, err
	}
	for words = words[1:]; len(words) > 0; words = words[3:] {
		if len(words) < 3 || words[1] != "=" {
			return h, fmt.Errorf("%q: want one host per line, then settings such as slots=4", words[0])
		}
		if err := h.set(words[0], words[2]); err != nil {
			return h, err
		}
	}
	h.Slots = cmp.Or(h.Slots, h.MaxSlots)
	if h.MaxSlots > 0 && h.Slots > h.MaxSlots {
		return h, fmt.Errorf("slots=%d exceeds max_slots=%d", h.Slots, h.MaxSlots)
	}
	return h, nil
}

func (h *Host) set(key, value string) (err error) {
	var repeated bool
	switch strings.ReplaceAll(strings.ToLower(key), "-", "_") {
	case "slots", "cpu", "count":
		repeated = h.Slots != 0
		h.Slots, err = parseCount(key, value)
	case "max_slots", "slots_max":
		repeated = h.MaxSlots != 0
		h.MaxSlots, err = parseCount(key, value)
	case "user", "username":
		repeated = h.User != ""
		h.User = value
		if !validUser(value) {
			err = fmt.Errorf("%q is not a user name", value)
		}
	case "dpu":
		repeated = h.DPU != ""
		h.DPU = value
	default:
		err = fmt.Errorf("unknown setting %q: want slots, max_slots, user or dpu", key)
	}
	if err == nil && repeated {
		err = fmt.Errorf("%s is given twice", key)
	}
	return err
}

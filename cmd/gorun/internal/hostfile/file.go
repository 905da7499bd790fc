package hostfile

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gorun-hpc/mpi/internal/settings"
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

// Parse reads a hostfile's content, which is UTF-8, or UTF-16 with a byte-order mark.
// Errors start with name and the line's number.
func Parse(name string, r io.Reader) ([]Host, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFile {
		return nil, fmt.Errorf("%s: larger than %d MiB, so hardly a hostfile", name, maxFile>>20)
	}
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var hosts list
	number := 0
	for line := range strings.Lines(lineEnds.Replace(text)) {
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

// lineEnds makes every line end in "\n", and drops the byte-order marks that joining files with cat leaves in the middle.
var lineEnds = strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n")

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
	case "port":
		repeated = h.Port != 0
		if h.Port, err = strconv.Atoi(value); err != nil || h.Port < 1 || h.Port > math.MaxUint16 {
			err = fmt.Errorf("%s: %q is not a number from 1 to %d", key, value, math.MaxUint16)
		}
	case "dpu":
		repeated = h.DPU != ""
		h.DPU = value
		if err = settings.CheckPlacement(value); err != nil {
			err = fmt.Errorf("%s=%s: %w", key, value, err)
		}
	default:
		err = fmt.Errorf("unknown setting %q: want slots, max_slots, user or dpu", key)
	}
	if err == nil && repeated {
		err = fmt.Errorf("%s is given twice", key)
	}
	return err
}

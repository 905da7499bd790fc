package hostfile

import (
	"fmt"
	"strconv"
	"strings"
)

// MaxHosts bounds the names that one list may stand for.
const MaxHosts = 1 << 16

// Expand returns the names in a list such as "login,node[01-04,07]-ib", which is how Slurm writes one.
func Expand(list string) ([]string, error) {
	var all []string
	for _, pattern := range splitList(list) {
		names, err := expand(pattern, MaxHosts-len(all))
		if err != nil {
			return nil, err
		}
		all = append(all, names...)
	}
	return all, nil
}

// splitList splits at the commas outside brackets, and drops empty items.
func splitList(list string) []string {
	var items []string
	start, inside := 0, false
	for i := range len(list) + 1 {
		if i < len(list) && (inside || list[i] != ',') {
			inside = list[i] == '[' || inside && list[i] != ']'
			continue
		}
		if item := strings.TrimSpace(list[start:i]); item != "" {
			items = append(items, item)
		}
		start = i + 1
	}
	return items
}

// expand returns the at most limit names of one pattern. Its last range changes fastest.
func expand(pattern string, limit int) ([]string, error) {
	names := []string{""}
	for rest := pattern; ; {
		fixed, after, ranged := strings.Cut(rest, "[")
		numbers := []string{""}
		if ranged {
			inside, tail, closed := strings.Cut(after, "]")
			if !closed {
				return nil, fmt.Errorf("%.80q: a \"]\" is missing", pattern)
			}
			var err error
			if numbers, err = expandRanges(inside, limit/len(names)); err != nil {
				return nil, fmt.Errorf("%.80q: %w", pattern, err)
			}
			rest = tail
		}
		longer := make([]string, 0, len(names)*len(numbers))
		for _, name := range names {
			for _, number := range numbers {
				whole := name + fixed + number
				if !ranged || len(whole) > maxName {
					if err := checkName(whole); err != nil {
						return nil, err
					}
				}
				longer = append(longer, whole)
			}
		}
		if names = longer; len(names) > limit {
			return nil, errTooMany
		} else if !ranged {
			return names, nil
		}
	}
}

var errTooMany = fmt.Errorf("more than %d hosts are listed", MaxHosts)

// expandRanges returns the at most limit numbers in "01-04,7". Each is at least as wide as its range's first.
func expandRanges(text string, limit int) ([]string, error) {
	var numbers []string
	for item := range strings.SplitSeq(text, ",") {
		first, last, isRange := strings.Cut(item, "-")
		if !isRange {
			last = first
		}
		low, lowErr := strconv.ParseUint(first, 10, 63)
		high, highErr := strconv.ParseUint(last, 10, 63)
		switch {
		case lowErr != nil || highErr != nil || low > high:
			return nil, fmt.Errorf("want numbers and rising ranges such as [01-04,07], not %.40q", item)
		case high-low >= uint64(limit-len(numbers)):
			return nil, errTooMany
		case len(first) > maxName:
			return nil, checkName(first)
		}
		for n := low; n <= high; n++ {
			numbers = append(numbers, fmt.Sprintf("%0*d", len(first), n))
		}
	}
	return numbers, nil
}

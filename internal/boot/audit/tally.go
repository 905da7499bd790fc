package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// maxExamples bounds the lines of a warning.
const maxExamples = 10

// A Tally counts things that were left, and has an example of each of the first few sorts.
type Tally struct {
	Count int
	// Examples is in the order of their sorts.
	Examples []Example
}

// A Sort has the things that probably stem from one mistake, so that one which all ranks make hides no other.
type Sort struct {
	// Place is where the communicator was made.
	Place     string
	Kind, Tag int
}

// An Example stands for Count things of a sort. Text describes one of those that the lowest Rank has.
type Example struct {
	Sort        Sort
	Count, Rank int
	Text        string
}

// Add counts one thing of a rank's, and calls describe if it becomes an example.
func (t *Tally) Add(sort Sort, rank int, describe func() string) {
	t.Count++
	if e := t.include(Example{Sort: sort, Count: 1, Rank: rank}); e != nil {
		e.Text = describe()
	}
}

// include returns the place of e, if that has become the example of its sort.
func (t *Tally) include(e Example) *Example {
	i, found := slices.BinarySearchFunc(t.Examples, e.Sort, func(e Example, s Sort) int {
		return cmp.Or(cmp.Compare(e.Sort.Tag, s.Tag), e.Sort.Kind-s.Kind, cmp.Compare(e.Sort.Place, s.Place))
	})
	switch {
	case found:
		old := &t.Examples[i]
		if old.Count += e.Count; old.Rank <= e.Rank {
			return nil
		}
		old.Rank, old.Text = e.Rank, e.Text
	case i == maxExamples:
		return nil
	default:
		t.Examples = slices.Insert(t.Examples[:min(len(t.Examples), maxExamples-1)], i, e)
	}
	return &t.Examples[i]
}

func (t *Tally) merge(other Tally) {
	t.Count += other.Count
	for _, e := range other.Examples {
		t.include(e)
	}
}

// Clone returns a tally that shares no memory with t.
func (t *Tally) Clone() Tally { return Tally{t.Count, slices.Clone(t.Examples)} }

// warning says that so many things, such as "message", were never something, such as "received".
func (t *Tally) warning(thing, never string) string {
	var b strings.Builder
	if t.Count == 1 {
		fmt.Fprintf(&b, "1 %s was never %s:", thing, never)
	} else {
		fmt.Fprintf(&b, "%d %ss were never %s:", t.Count, thing, never)
	}
	rest := t.Count
	for _, e := range t.Examples {
		b.WriteString("\n  " + e.Text)
		if rest -= e.Count; e.Count > 1 {
			fmt.Fprintf(&b, ", and %d more like it", e.Count-1)
		}
	}
	if rest > 0 {
		fmt.Fprintf(&b, "\n  and %d more", rest)
	}
	return b.String()
}

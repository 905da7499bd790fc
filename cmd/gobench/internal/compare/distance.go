package compare

import (
	"math"
	"slices"
	"time"
)

// apart is the factor by which round trips must differ for the cores to count as having moved. Sharing a cache or not
// changes them about threefold, and noise by a few tenths.
const apart = 2

// feelsDistance reports whether a row's figure depends on the distance between the cores, and its turns are short enough
// to fall between two moves.
func (r row) feelsDistance() bool { return !r.oneStep && r.kind != startupJob && r.kind != memoryJob }

// steady reports whether the cores kept their distance during a pair.
func (p pair) steady() bool {
	return len(p.trips) == 0 || slices.Max(p.trips) <= apart*slices.Min(p.trips)
}

// trip returns the middle one of the probe's three readings.
func (p pair) trip() time.Duration { return slices.Sorted(slices.Values(p.trips))[1] }

// distances holds the typical round trips between near and between far cores, and the boundary between the two classes.
// All are zero on a machine that showed only one.
type distances struct{ near, far, boundary time.Duration }

func findDistances(lines []*line) distances {
	var trips []time.Duration
	for _, l := range lines {
		for _, p := range l.pairs {
			if len(p.trips) > 0 && p.steady() {
				trips = append(trips, p.trip())
			}
		}
	}
	if len(trips) == 0 {
		return distances{}
	}
	slices.Sort(trips)
	boundary := time.Duration(math.Sqrt(float64(trips[0]) * float64(trips[len(trips)-1])))
	nearCount, _ := slices.BinarySearch(trips, boundary)
	near, far := trips[nearCount/2], trips[(nearCount+len(trips))/2]
	if far <= apart*near {
		return distances{}
	}
	return distances{near, far, boundary}
}

// splitByDistance replaces each line that asks for it by one for each class that its steady pairs fall in.
func (s *session) splitByDistance(lines []*line) (split []*line) {
	for _, l := range lines {
		near, far := *l, *l
		near.name, near.pairs = l.name+", near cores", nil
		far.name, far.pairs = l.name+", far cores", nil
		wanted := s.cores.boundary > 0 && (l.byDistance || s.ByDistance) && l.feelsDistance()
		for _, p := range l.pairs {
			switch {
			case !wanted || len(p.trips) == 0 || !p.steady():
			case p.trip() < s.cores.boundary:
				near.pairs = append(near.pairs, p)
			default:
				far.pairs = append(far.pairs, p)
			}
		}
		parts := slices.DeleteFunc([]*line{&near, &far}, func(part *line) bool { return len(part.pairs) == 0 })
		if len(parts) == 0 {
			parts = []*line{l}
		}
		split = append(split, parts...)
	}
	return split
}

package job

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/cmd/internal/statusline"
)

// bindFlags say which CPUs of its host a rank gets.
type bindFlags struct {
	bindTo proto.Unit
	// cpusPerRank is 0 if not given.
	cpusPerRank int
	// countThreads makes cpusPerRank count hardware threads.
	countThreads   bool
	reportBindings bool
}

var units = map[string]proto.Unit{
	"share": proto.BindShare, "hwthread": proto.BindThread, "core": proto.BindCore, "numa": proto.BindNode,
	"socket": proto.BindSocket, "package": proto.BindSocket, "none": proto.BindNone,
}

func (o *options) defineBinding(fs *flagSet) {
	fs.value("map-by", func(s string) error { return o.mapBy(fs, s) })
	fs.value("bind-to", func(s string) error { return o.chooseUnit(fs, s) })
	fs.value("cpus-per-rank cpus-per-proc", count(&o.cpusPerRank))
	fs.toggle("use-hwthread-cpus", &o.countThreads)
	fs.toggle("report-bindings", &o.reportBindings)
}

// chooseUnit reads UNIT, Hydra's UNIT:COUNT, and Open MPI's UNIT:overload-allowed.
func (o *options) chooseUnit(fs *flagSet, s string) error {
	unit, more, _ := strings.Cut(strings.ToLower(s), ":")
	switch err := oneOf(&o.bindTo, units)(unit); {
	case err != nil || more == "":
		return err
	case more == "overload-allowed":
		o.oversubscribe = true
	case o.bindTo != proto.BindCore && o.bindTo != proto.BindThread || fs.set.Set("cpus-per-rank", more) != nil:
		return errors.New("want UNIT or UNIT:overload-allowed; only core and hwthread take a count, as in core:4")
	}
	return nil
}

// mapBy reads Open MPI's [ppr:K:]UNIT[:MODIFIER]...
func (o *options) mapBy(fs *flagSet, s string) error {
	parts := strings.Split(strings.ReplaceAll(strings.ToLower(s), ",", ":"), ":")
	perUnit := parts[0] == "ppr"
	if perUnit {
		if len(parts) < 3 || fs.set.Set("N", parts[1]) != nil {
			return errors.New("want ppr:K:node, with K ranks on each host")
		}
		parts = parts[2:]
	}
	switch unit := parts[0]; {
	case unit == "node":
		o.byNode = !perUnit
	case units[unit] == proto.BindSocket || unit == "numa":
		return fmt.Errorf("gorun spreads a host's ranks evenly: give their number with -N, then --bind-to %s or --cpus-per-rank K", unit)
	case !perUnit && slices.Contains([]string{"", "slot", "core", "hwthread"}, unit):
		o.byNode, o.countThreads = false, o.countThreads || unit == "hwthread"
	default:
		return errors.New("want slot, node or ppr:K:node")
	}
	for _, modifier := range parts[1:] {
		switch k, isCount := strings.CutPrefix(modifier, "pe="); {
		case isCount:
			if err := fs.set.Set("cpus-per-rank", k); err != nil {
				return fmt.Errorf("PE: %w", errors.Unwrap(err))
			}
		case modifier == "hwtcpus":
			o.countThreads = true
		case modifier == "oversubscribe":
			o.oversubscribe = true
		default:
			return fmt.Errorf("want the modifiers PE=K, HWTCPUS or OVERSUBSCRIBE, not %q", modifier)
		}
	}
	return nil
}

func (f bindFlags) binding() proto.Binding {
	b := proto.Binding{To: f.bindTo, Count: cmp.Or(f.cpusPerRank, 1), Report: f.reportBindings}
	if f.cpusPerRank > 0 && (b.To == proto.BindShare || b.To == proto.BindCore) {
		b.To = proto.BindCore
		if f.countThreads {
			b.To = proto.BindThread
		}
	}
	return b
}

// slotsIn returns the slots of a host that is listed without a number.
func (f bindFlags) slotsIn(room proto.Room) int {
	if f.cpusPerRank == 0 || f.countThreads || f.bindTo == proto.BindThread {
		return max(room.CPUs/cmp.Or(f.cpusPerRank, 1), 1)
	}
	return max(room.Cores/f.cpusPerRank, 1)
}

// warnOfSharedCPUs speaks up if a host's slots give it more ranks than can each have the CPUs that were asked for.
func (l *layout) warnOfSharedCPUs() {
	if to := l.binding().To; l.cpusPerRank == 0 || l.oversubscribe || to != proto.BindCore && to != proto.BindThread {
		return
	}
	for _, h := range l.hosts {
		if fit := l.slotsIn(h.room); len(h.ranks) > fit {
			warn("host %s gets %d ranks, but has room for %d with --cpus-per-rank %d, so they share CPUs; -N sets the ranks of a host",
				h.Name, len(h.ranks), fit, l.cpusPerRank)
			return
		}
	}
}

func (h *host) reportBindings(m proto.Bound) {
	var b strings.Builder
	for i, place := range m.Places {
		fmt.Fprintf(&b, "gorun: rank %d on host %s: %s\n", h.ranks[i].Rank, h.Name, place)
	}
	statusline.Stderr.Print(b.String())
}

package job

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
	"github.com/gorun-hpc/mpi/cmd/gorun/internal/program"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// options is a parsed command line.
type options struct {
	apps []app

	perHost           int
	byNode            bool
	btl, dpu          string
	trace, cpuProfile string
	rsh               []string
	timeout           time.Duration
	grace             time.Duration
	tag, stats        bool
	keepGoing         bool
	tls               bool
	oversubscribe     bool
	dryRun, info      bool
	help, version     bool
	// inputRank is as in proto.Plan.
	inputRank int
	bindFlags
	join  joinFlags
	mca   mcaFlags
	build program.Flags
	// exports holds the arguments of -genv, and the settings that other launchers' flags stand for.
	exports []string

	// warned holds the warnings that have been printed.
	warned map[string]bool
}

// An app is one program of the command line. The first app's flags, except for -n, are the defaults of the others.
type app struct {
	command []string
	// n is 0 if not given.
	n int
	// hosts is nil if not given.
	hosts []hostfile.Host
	// exports holds the arguments of -x, and ownExports those of -env, which no other app inherits.
	exports, ownExports []string
	wdir                string
}

// parse reads [flags] PROGRAM [args] [: [flags] PROGRAM [args]]...
func parse(args []string) (*options, error) {
	o := &options{grace: 2 * time.Second, warned: map[string]bool{}}
	whole := wholeJob{}
	for {
		var a app
		if len(o.apps) > 0 {
			a.exports, a.wdir = slices.Clone(o.apps[0].exports), o.apps[0].wdir
		}
		fs := o.flags(&a)
		command, literal, err := fs.parse(args)
		if err == nil {
			err = whole.add(fs.given)
		}
		if err != nil {
			return nil, err
		}
		if o.help || o.version {
			return o, nil
		}
		a.command = command
		colon := slices.Index(a.command, ":")
		if literal {
			colon = -1
		}
		if colon >= 0 {
			a.command, args = a.command[:colon], a.command[colon+1:]
		}
		if !o.dryRun && !o.info && (len(a.command) == 0 || a.command[0] == "") {
			return nil, errors.New("no program is given")
		}
		o.apps = append(o.apps, a)
		if colon < 0 {
			o.applyMCA()
			return o, nil
		}
	}
}

// wholeJob holds the values of the flags that apply to all apps.
type wholeJob map[string]string

// add refuses a value that would replace the one that an earlier app was given.
func (w wholeJob) add(given map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(given)) {
		switch name {
		case "n", "H", "f", "x", "wdir", "envlist": // each app has its own
		case "genvlist", "tags": // the values add up
		default:
			if earlier, ok := w[name]; ok && earlier != given[name] {
				return fmt.Errorf("-%s applies to all programs, so it cannot be both %q and %q", name, earlier, given[name])
			}
			w[name] = given[name]
		}
	}
	return nil
}

// flags returns the flags that may precede one app.
func (o *options) flags(a *app) *flagSet {
	fs := newFlagSet()
	value, toggle := fs.value, fs.toggle
	o.join.define(fs)
	o.defineBinding(fs)
	o.defineForeign(fs, a)
	var lists []string
	var file string
	hosts := func() (err error) {
		switch {
		case file == "":
			a.hosts, err = hostfile.ParseList(strings.Join(lists, ","))
		case lists == nil:
			a.hosts, err = hostfile.Read(file)
		default:
			err = errors.New("give either --host or --hostfile")
		}
		return err
	}

	value("n np c", count(&a.n))
	value("H host hosts", func(s string) error { lists = append(lists, s); return hosts() })
	value("f hostfile machinefile default-hostfile", func(s string) error { file = s; return hosts() })
	value("x", export(&a.exports))
	value("wdir wd", text(&a.wdir))

	value("N ppn npernode perhost", count(&o.perHost))
	value("stdin", o.chooseInput)
	value("btl", text(&o.btl))
	value("dpu", func(s string) error { return cmp.Or(text(&o.dpu)(s), settings.CheckPlacement(s)) })
	value("rsh launcher-exec bootstrap-exec", func(s string) (err error) { o.rsh, err = splitCommand(s); return err })
	value("trace", text(&o.trace))
	value("cpuprofile", text(&o.cpuProfile))
	value("timeout", duration(&o.timeout))
	value("grace", duration(&o.grace))
	value("tags", func(s string) error {
		o.build.Tags = append(o.build.Tags, commaList(s)...)
		return nil
	})
	value("gcflags", text(&o.build.GCFlags))
	toggle("race", &o.build.Race)
	toggle("cover", &o.build.Cover)
	toggle("tag-output l prepend-rank", &o.tag)
	toggle("stats", &o.stats)
	toggle("keep-going disable-auto-cleanup", &o.keepGoing)
	toggle("oversubscribe", &o.oversubscribe)
	toggle("tls", &o.tls)
	toggle("dry-run", &o.dryRun)
	toggle("info", &o.info)
	toggle("help h", &o.help)
	toggle("version V", &o.version)
	return fs
}

func export(exports *[]string) func(string) error {
	return func(s string) error {
		if s == "" || s[0] == '=' {
			return errors.New("want NAME or NAME=VALUE")
		}
		*exports = append(*exports, s)
		return nil
	}
}

func (o *options) chooseInput(s string) (err error) {
	if strings.EqualFold(s, "none") {
		o.inputRank = proto.NoInput
	} else if o.inputRank, err = strconv.Atoi(s); err != nil || o.inputRank < 0 {
		return errors.New("want the number of one rank, or none")
	}
	return nil
}

package job

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/cmd/gorun/internal/hostfile"
	"github.com/gorun-hpc/mpi/cmd/internal/proto"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/proc"
)

// options is a parsed command line.
type options struct {
	apps []app

	perHost           int
	byNode            bool
	bind              proto.Binding
	btl, dpu          string
	trace, cpuProfile string
	rsh               []string
	timeout           time.Duration
	grace             time.Duration
	tag, stats        bool
	keepGoing         bool
	tls               bool
	dryRun, info      bool
	help, version     bool
	// inputRank is as in proto.Plan.
	inputRank int
	// cpusPerRank is 0 if not given.
	cpusPerRank int
	join        joinFlags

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
	// exports holds the arguments of -x.
	exports []string
	wdir    string
}

// parse reads [flags] PROGRAM [args] [: [flags] PROGRAM [args]]...
func parse(args []string) (*options, error) {
	o := &options{grace: 2 * time.Second, warned: map[string]bool{}}
	for {
		var a app
		if len(o.apps) > 0 {
			a.exports, a.wdir = slices.Clone(o.apps[0].exports), o.apps[0].wdir
		}
		flags := o.flags(&a)
		if err := flags.Parse(args); err != nil {
			return nil, cmp.Or(flags.badValue, errors.New(strings.Replace(err.Error(), "flag provided but not defined:", "unknown flag", 1)))
		}
		if o.help || o.version {
			return o, nil
		}
		a.command = flags.Args()
		colon := slices.Index(a.command, ":")
		if taken := len(args) - flags.NArg(); taken > 0 && args[taken-1] == "--" {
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
			return o, nil
		}
	}
}

// A flagSet defines flags that have several names, separated by spaces.
type flagSet struct {
	*flag.FlagSet
	// badValue is a briefer form of the flag package's error.
	badValue error
}

func (fs *flagSet) value(names string, set func(string) error) {
	for name := range strings.FieldsSeq(names) {
		fs.Func(name, "", func(s string) error {
			if err := set(s); err != nil {
				fs.badValue = fmt.Errorf("-%s %q: %w", name, s, err)
			}
			return fs.badValue
		})
	}
}

func (fs *flagSet) toggle(names string, p *bool) {
	for name := range strings.FieldsSeq(names) {
		fs.BoolVar(p, name, *p, "")
	}
}

// flags returns the flags that may precede one app.
func (o *options) flags(a *app) *flagSet {
	fs := &flagSet{FlagSet: flag.NewFlagSet("gorun", flag.ContinueOnError)}
	fs.SetOutput(io.Discard)
	value, toggle := fs.value, fs.toggle
	o.join.define(fs)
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
	value("f hostfile machinefile", func(s string) error { file = s; return hosts() })
	value("x", a.export)
	value("wdir wd", text(&a.wdir))

	value("N ppn npernode", count(&o.perHost))
	value("map-by", oneOf(&o.byNode, map[string]bool{"node": true, "slot": false}))
	value("bind-to", oneOf(&o.bind, map[string]proto.Binding{"share": proto.BindShare, "core": proto.BindCore, "none": proto.BindNone}))
	value("stdin", o.chooseInput)
	value("btl", text(&o.btl))
	value("dpu", func(s string) error { return cmp.Or(text(&o.dpu)(s), settings.CheckPlacement(s)) })
	value("rsh", func(s string) (err error) { o.rsh, err = splitCommand(s); return err })
	value("trace", text(&o.trace))
	value("cpuprofile", text(&o.cpuProfile))
	value("timeout", duration(&o.timeout))
	value("grace", duration(&o.grace))
	toggle("tag-output l prepend-rank", &o.tag)
	toggle("stats", &o.stats)
	toggle("keep-going", &o.keepGoing)
	toggle("tls", &o.tls)
	toggle("dry-run", &o.dryRun)
	toggle("info", &o.info)
	toggle("help h", &o.help)
	toggle("version V", &o.version)
	toggle("oversubscribe allow-run-as-root", new(bool))
	return fs
}

func (a *app) export(s string) error {
	if s == "" || s[0] == '=' {
		return errors.New("want NAME or NAME=VALUE")
	}
	a.exports = append(a.exports, s)
	return nil
}

func (o *options) chooseInput(s string) (err error) {
	if strings.EqualFold(s, "none") {
		o.inputRank = proto.NoInput
	} else if o.inputRank, err = strconv.Atoi(s); err != nil || o.inputRank < 0 {
		return errors.New("want the number of one rank, or none")
	}
	return nil
}

func text(p *string) func(string) error {
	return func(s string) error {
		*p = s
		if s == "" {
			return errors.New("it is empty")
		}
		return nil
	}
}

func count(p *int) func(string) error {
	return func(s string) (err error) {
		*p, err = strconv.Atoi(s)
		if err != nil || *p < 1 || *p > hostfile.MaxRanks {
			return fmt.Errorf("want a number from 1 to %d", hostfile.MaxRanks)
		}
		return nil
	}
}

func oneOf[T any](p *T, choices map[string]T) func(string) error {
	return func(s string) error {
		var ok bool
		if *p, ok = choices[strings.ToLower(s)]; !ok {
			return errors.New("want " + strings.Join(slices.Sorted(maps.Keys(choices)), " or "))
		}
		return nil
	}
}

func duration(p *time.Duration) func(string) error {
	return func(s string) (err error) {
		if _, err := strconv.ParseFloat(s, 64); err == nil {
			s += "s"
		}
		*p, err = time.ParseDuration(s)
		if err != nil || *p < 0 {
			return errors.New("want seconds, or a duration such as 30s or 5m")
		}
		return nil
	}
}

// splitCommand splits a command into words at spaces outside quotes. Nothing is expanded.
func splitCommand(s string) ([]string, error) {
	// A path may hold spaces.
	if proc.CheckExecutable(s) == nil {
		return []string{s}, nil
	}
	var words []string
	var word []byte
	var quote byte
	inWord := false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case quote == 0 && (c == '\'' || c == '"'):
			quote, inWord = c, true
		case quote == 0 && (c == ' ' || c == '\t'):
			if inWord {
				words, word, inWord = append(words, string(word)), nil, false
			}
		case quote != '\'' && c == '\\' && i+1 < len(s):
			i++
			fallthrough
		default:
			word, inWord = append(word, s[i]), true
		}
	}
	if inWord {
		words = append(words, string(word))
	}
	if quote != 0 || len(words) == 0 {
		return nil, errors.New("want a command, with its quotes closed")
	}
	return words, nil
}

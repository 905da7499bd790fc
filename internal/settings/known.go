package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// The defaults that are numbers.
const (
	DefaultBuffer       = 64 << 20
	DefaultDPUBuffer    = 64 << 20
	DefaultSpin         = time.Millisecond
	DefaultLinkTimeout  = 30 * time.Second
	DefaultTraceLimit   = 1 << 30
	DefaultDeviceBuffer = 32 << 20
	DefaultUCXCache     = 256 << 20
)

// MinTraceLimit is the least that a trace file may be limited to.
const MinTraceLimit = 1 << 20

// The variables that gorun sets for each rank.
const (
	Rank      = "GORUN_RANK"
	JobSize   = "GORUN_SIZE"
	LocalRank = "GORUN_LOCAL_RANK"
	LocalSize = "GORUN_LOCAL_SIZE"
	// Agent names the socket of the host's agent. Unlike an inherited
	// descriptor, a name gets through wrappers that close what they do not know.
	Agent = "GORUN_AGENT"
)

// Worker is set for a process that is started as a DPU worker.
const Worker = "GORUN_WORKER"

// Extension starts the names that are free for programs and their own transports.
const Extension = Prefix + "X_"

// A Setting is one of the variables that a user may set.
type Setting struct {
	Name string
	// Default says what applies while it is unset.
	Default string
	// check is nil where only the code that uses the setting can validate it.
	check func(v Values, name string) error
}

// All lists the settings, as docs/settings.md does.
var All = []Setting{
	{BTL, "all", nil},
	{DPU, DPUAuto, isPlacement},
	{DPUThreads, DPUAuto, func(v Values, _ string) error { return second(v.Threads()) }},
	{DPUBuffer, fmt.Sprintf("%dMiB", DefaultDPUBuffer>>20), isSize},
	{DPUMemory, DPUAuto, func(v Values, _ string) error { return second(v.ResidentBytes(0)) }},
	{DPUProgram, "the program itself", nil},
	{DPUSecretFile, "~/.config/gorun/dpu-secret", nil},
	{Buffer, fmt.Sprintf("%dMiB", DefaultBuffer>>20), isSize},
	{Spin, DefaultSpin.String(), isDuration},
	{Rendezvous, "auto", oneOf("auto", "get", "put", "pipeline")},
	{LinkTimeout, DefaultLinkTimeout.String(), isDuration},
	{TCPInterfaces, "all that are up", nil},
	{TCPPorts, "any", nil},
	{TCPCongestion, "the system's", nil},
	{TLS, "0", isBool},
	{NoSingleCopy, "0", isBool},
	{DeviceBuffer, fmt.Sprintf("%dMiB", DefaultDeviceBuffer>>20), isSize},
	{UCXCache, fmt.Sprintf("%dMiB", DefaultUCXCache>>20), isSize},
	{UCXSoftwareRMA, "0", isBool},
	{Stats, "0", isBool},
	{Trace, "none", nil},
	{TraceLimit, fmt.Sprintf("%dGiB", DefaultTraceLimit>>30), func(v Values, _ string) error { return second(v.TraceBytes()) }},
	{CPUProfile, "none", nil},
	{SecretFile, "none", nil},
	{Cache, "~/.cache/gorun", nil},
}

// Check returns an error if the setting's value in v is not of its kind.
func (s Setting) Check(v Values) error {
	if s.check == nil || v[s.Name] == "" {
		return nil
	}
	return s.check(v, s.Name)
}

func isBool(v Values, name string) error     { return second(v.Bool(name)) }
func isSize(v Values, name string) error     { return second(v.Size(name, 0)) }
func isDuration(v Values, name string) error { return second(v.Duration(name, 0)) }
func second[T any](_ T, err error) error     { return err }

func isPlacement(v Values, name string) error {
	if err := CheckPlacement(v[name]); err != nil {
		return fmt.Errorf("%s=%q: %w", name, v[name], err)
	}
	return nil
}

func oneOf(words ...string) func(Values, string) error {
	return func(v Values, name string) error {
		if slices.Contains(words, v[name]) {
			return nil
		}
		return v.Invalid(name, strings.Join(words[:len(words)-1], ", ")+" or "+words[len(words)-1])
	}
}

// Misspelt returns a warning, with the nearest setting, for each name in v that nothing reads.
func (v Values) Misspelt() (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		nearest := slices.MinFunc(All, func(a, b Setting) int { return remoteness(name, a.Name) - remoteness(name, b.Name) }).Name
		given := slices.Contains([]string{Rank, JobSize, LocalRank, LocalSize, Agent, Worker}, name)
		if name != nearest && !given && !strings.HasPrefix(name, Extension) {
			warnings = append(warnings, fmt.Sprintf("%s is not a setting and has no effect; the nearest is %s", name, nearest))
		}
	}
	return warnings
}

// remoteness says how unlike a setting a name is. It is the edit distance, with a penalty unless the two are close or
// one contains the other, so that GORUN_TIMEOUT leads to GORUN_LINK_TIMEOUT.
func remoteness(name, setting string) int {
	const shortest, unrelated = 3, 1 << 10
	a, b := strings.TrimPrefix(strings.ToUpper(name), Prefix), strings.TrimPrefix(setting, Prefix)
	d := distance(a, b)
	if d <= 2 || len(a) >= shortest && (strings.Contains(a, b) || strings.Contains(b, a)) {
		return d
	}
	return d + unrelated
}

// distance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}

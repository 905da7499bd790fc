package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/settings"
)

// info prints the transports, protocols, settings and godpus that a job on this host would have. It fails if that job would.
func info(o *options) error {
	values := settings.FromEnviron(o.environ(o.apps[0]))
	values[settings.DPU] = cmp.Or(o.dpu, values[settings.DPU])
	o.warnOfMisspelt(values)
	var b strings.Builder
	transportErr := listTransports(&b, values)
	settingErr := listSettings(&b, values)
	_, err := os.Stdout.WriteString(b.String())
	if err := cmp.Or(err, settingErr); err != nil {
		return err
	}
	l, err := newLayout(o)
	if err != nil {
		return err
	}
	return cmp.Or(transportErr, listServices(os.Stdout, l, values))
}

// listServices calls, from this host, each godpu that the job would use.
func listServices(out io.Writer, l *layout, values settings.Values) error {
	if err := l.checkWorkers(values); err != nil {
		return err
	}
	addresses := l.services(values)
	if addresses == nil {
		return nil
	}
	infos, errs := make([]offload.ServiceInfo, len(addresses)), make([]error, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		calls.Go(func() { infos[i], errs[i] = offload.Check(context.Background(), address, values) })
	}
	calls.Wait()
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, "\ngodpu\tplatform\tprograms\tversion\tusable\n")
	for i, address := range addresses {
		if errs[i] != nil {
			fmt.Fprintf(w, "%s\t-\t-\t-\tno: %s\n", address, strings.TrimPrefix(errs[i].Error(), "godpu at "+address+": "))
			continue
		}
		programs := "refused"
		if infos[i].AllowPrograms {
			programs = "allowed"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\tyes\n", address, infos[i].Platform, programs, infos[i].Version)
	}
	return cmp.Or(w.Flush(), cmp.Or(errs...))
}

var reaches = map[btl.Reach]string{btl.SameProcess: "process", btl.SameHost: "host", btl.AnyHost: "network"}

func listTransports(out io.Writer, values settings.Values) error {
	findings, err := bml.Survey(values)
	if err != nil {
		return err
	}
	lacks := func(name string) bool {
		return !slices.ContainsFunc(findings, func(f bml.Finding) bool { return f.Name == name })
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, "transport\treach\tput\tget\tatomics\tusable here\n")
	for _, f := range findings {
		if f.Err == nil {
			fmt.Fprintf(w, "%s\t%s\t%v\t%v\t%v\tyes\n", f.Name, reaches[f.Reach], f.Caps.Put, f.Caps.Get, f.Caps.Atomics)
			continue
		}
		fmt.Fprintf(w, "%s\t%s\t-\t-\t-\tno: %s\n", f.Name, reaches[f.Reach], strings.TrimPrefix(f.Err.Error(), btl.ErrUnavailable.Error()+": "))
		if f.Fatal && err == nil {
			err = fmt.Errorf("open transport %s: %w", f.Name, f.Err)
		}
	}
	advice := ""
	if lacks("ucx") {
		fmt.Fprintf(w, "ucx\t%s\t-\t-\t-\tno: not built into this gorun\n", reaches[btl.AnyHost])
		var found bool
		advice, found = ucxAdvice()
		if !found && buildTags(values) != nil {
			err = cmp.Or(err, errors.New("transport ucx cannot be built here"))
		}
	}
	names, _ := values.Transports()
	for _, name := range names {
		if name != "ucx" && lacks(name) {
			err = cmp.Or(err, fmt.Errorf("unknown transport %q: only a program that registers it can run with it", name))
		}
	}
	w.Flush()
	fmt.Fprintln(out, advice)
	listProtocols(out, findings)
	return err
}

// listProtocols prints each transport's tables of protocols, and then what else is known of it.
func listProtocols(out io.Writer, findings []bml.Finding) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, "transport\toperation\tprotocol by size in bytes\n")
	for _, f := range findings {
		for i, table := range f.Tables {
			memory := ""
			if i == 0 {
				fmt.Fprintf(w, "%s\tsend\t%v\n", f.Name, table.Send())
			} else {
				memory = ", unregistered"
			}
			fmt.Fprintf(w, "%s\tput%s\t%v\n%[1]s\tget%[2]s\t%[4]v\n", f.Name, memory, table.Put, table.Get)
		}
		for _, table := range f.DeviceTables {
			memory := "device"
			if f.Caps.Kinds.Has(table.Memory.Kind) {
				memory = table.Memory.Kind.String()
			}
			fmt.Fprintf(w, "%s\tsend, %s\t%v\n", f.Name, memory, table.Send())
		}
	}
	w.Flush()
	fmt.Fprintln(out)
	for _, f := range findings {
		for _, note := range f.Notes {
			fmt.Fprintf(out, "%s: %s\n", f.Name, note)
		}
		if len(f.Notes) > 0 {
			fmt.Fprintln(out)
		}
	}
}

// ucxAdvice says how to get the transport, and reports whether its library is installed.
func ucxAdvice() (advice string, found bool) {
	version, err := exec.Command("pkg-config", "--modversion", "ucx").Output()
	state := "pkg-config finds no UCX here (on Debian: apt-get install libucx-dev pkg-config gcc)."
	if err == nil {
		state = fmt.Sprintf("pkg-config finds UCX %s here.", strings.TrimSpace(string(version)))
	}
	return "\nucx needs Linux, cgo and -tags ucx, which gorun adds to a Go program's build if\n" +
		"--btl names ucx. Build gorun with that tag to have --info try it.\n" + state + "\n", err == nil
}

func listSettings(out io.Writer, values settings.Values) (first error) {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprint(w, "setting\tvalue\torigin\n")
	for _, s := range settings.All {
		origin := "set (default: " + s.Default + ")"
		if err := s.Check(values); err != nil {
			origin, first = "invalid (default: "+s.Default+")", cmp.Or(first, err)
		} else if values[s.Name] == "" {
			origin = "default"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\n", s.Name, cmp.Or(values[s.Name], s.Default), origin)
	}
	w.Flush()
	return first
}

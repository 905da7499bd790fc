// Api compares the library's exported API with the record in this directory, and fails if they differ.
// It is a module of its own so that the library's users do not inherit its dependencies.
//
//	go run -C api .                 check
//	go run -C api . -write          record additions
//	go run -C api . -write -break   record incompatible changes too
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/exp/apidiff"
)

type options struct {
	// module and record are directories.
	module, record  string
	write, breaking bool
}

func main() {
	o := options{module: "..", record: "record"}
	flag.BoolVar(&o.write, "write", false, "bring the record up to date")
	flag.BoolVar(&o.breaking, "break", false, "with -write, accept incompatible changes")
	flag.Parse()
	if err := run(o, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "api:", err)
		os.Exit(1)
	}
}

var (
	errIncompatible = errors.New("these changes break programs that use the library")
	errUnrecorded   = errors.New("these additions are not recorded: run go run -C api . -write")
)

func run(o options, out io.Writer) error {
	module, public, err := load(o.module)
	if err != nil {
		return err
	}
	now := describe(public)
	recorded, err := readRecord(o.record, module)
	if err != nil {
		return err
	}
	report, err := compare(module, recorded, now)
	if err != nil {
		return err
	}
	if err := report.Text(out); err != nil {
		return err
	}
	switch {
	case !o.breaking && slices.ContainsFunc(report.Changes, func(c apidiff.Change) bool { return !c.Compatible }):
		return errIncompatible
	case o.write:
		return now.write(o.record, module)
	case len(report.Changes) > 0:
		return errUnrecorded
	}
	return nil
}

func compare(module string, recorded, now record) (apidiff.Report, error) {
	before, err := recorded.check(module)
	if err != nil {
		return apidiff.Report{}, fmt.Errorf("read the record: %w", err)
	}
	after, err := now.check(module)
	if err != nil {
		return apidiff.Report{}, fmt.Errorf("describe the API: %w", err)
	}
	return apidiff.ModuleChanges(before, after), nil
}

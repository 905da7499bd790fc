package proto

import (
	"errors"
	"fmt"
	"syscall"

	"golang.org/x/sys/unix"
)

// Exit statuses for failures that have none of their own, as in shells and timeout(1).
const (
	StatusFailed        = 1
	StatusUsage         = 2
	StatusTimeout       = 124
	StatusNotExecutable = 126
	StatusNotFound      = 127
)

// A Status says how a process ended.
type Status struct {
	// Code is the status as a shell would report it.
	Code int
	// Signal names the signal that killed the process, if one did.
	Signal string
}

// StatusOf interprets the result of a wait.
func StatusOf(ws syscall.WaitStatus) Status {
	if ws.Signaled() {
		return KilledBy(ws.Signal())
	}
	return Status{Code: ws.ExitStatus()}
}

// KilledBy returns the status of a process that sig ended.
func KilledBy(sig syscall.Signal) Status {
	name := unix.SignalName(sig)
	if name == "" {
		name = sig.String()
	}
	return Status{Code: 128 + int(sig), Signal: name}
}

// String completes a sentence about the process.
func (s Status) String() string {
	if s.Signal != "" {
		return "was killed by " + s.Signal
	}
	return fmt.Sprintf("exited with status %d", s.Code)
}

// Errorf returns an ExitError with the given exit status.
func Errorf(code int, format string, args ...any) ExitError {
	return ExitError{Code: code, Text: fmt.Sprintf(format, args...)}
}

// AsExitError returns err's text, with the exit status of the ExitError that it wraps, if any.
func AsExitError(err error) ExitError {
	t := ExitError{Code: StatusFailed}
	errors.As(err, &t)
	t.Text = err.Error()
	return t
}

package cli

import (
	"errors"
	"fmt"
)

// The exit codes that every command shares.
const (
	ExitFailure = 1
	ExitUsage   = 2
)

// An exitError ends the program with a code of its own. With no err, nothing is printed.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string {
	if e.err == nil {
		return fmt.Sprintf("exit code %d", e.code)
	}
	return e.err.Error()
}

func (e exitError) Unwrap() error { return e.err }

// UsageError is for a command line that cobra takes but the command cannot.
func UsageError(format string, args ...any) error {
	return exitError{code: ExitUsage, err: fmt.Errorf(format, args...)}
}

// Exit returns an error that ends the program with the code. If err is nil, nothing is printed.
func Exit(code int, err error) error { return exitError{code, err} }

// HasExitCode reports whether err came from [Exit] or [UsageError].
func HasExitCode(err error) bool {
	_, ok := errors.AsType[exitError](err)
	return ok
}

//go:build !linux

package runner

import (
	"os"
	"syscall"
)

// These systems do not hand orphans to a keeper, so only a job's process group is killed.

func executable() (string, error)             { return os.Executable() }
func adoptOrphans() error                     { return nil }
func commandAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
func killDescendants() bool                   { return true }

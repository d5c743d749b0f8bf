//go:build !linux

package demo

import "syscall"

// childAttributes leave children in the demo's group, which a closed terminal ends.
func childAttributes() *syscall.SysProcAttr { return nil }

//go:build !linux

package main

import "syscall"

// demoChildAttributes leave children in the demo's group, which a closed terminal ends.
func demoChildAttributes() *syscall.SysProcAttr { return nil }

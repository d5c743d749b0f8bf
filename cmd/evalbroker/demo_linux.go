package main

import "syscall"

// demoChildAttributes keep Ctrl-C for the demo itself, and let no child outlive it.
func demoChildAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

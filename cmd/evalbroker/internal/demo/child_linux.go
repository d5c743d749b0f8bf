package demo

import "syscall"

// childAttributes keep Ctrl-C for the demo itself, and let no child outlive it.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

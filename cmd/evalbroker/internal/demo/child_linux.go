package demo

import "syscall"

// childAttributes put a child in its own process group, so that Ctrl-C reaches only the demo,
// and have the child killed if the demo dies.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

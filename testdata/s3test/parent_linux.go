package s3test

import (
	"os/exec"
	"syscall"
)

// dieWithParent leaves no service behind a test that panics or times out.
func dieWithParent(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

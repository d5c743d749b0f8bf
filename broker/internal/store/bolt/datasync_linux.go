package bolt

import (
	"os"
	"syscall"
)

// datasync leaves out the file's modification time, which costs a second write.
func datasync(f *os.File) error {
	for {
		switch err := syscall.Fdatasync(int(f.Fd())); err { //nolint:errorlint // a bare errno
		case nil:
			return nil
		case syscall.EINTR:
		default:
			return &os.PathError{Op: "sync", Path: f.Name(), Err: err}
		}
	}
}

package bolt

import (
	"os"
	"syscall"
)

// datasync leaves out the file's modification time, which costs a second write.
func datasync(f *os.File) error {
	for {
		switch err := syscall.Fdatasync(int(f.Fd())); err {
		case nil:
			return nil
		case syscall.EINTR:
		default:
			return &os.PathError{Op: "sync", Path: f.Name(), Err: err}
		}
	}
}

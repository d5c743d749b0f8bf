package transfer

import (
	"errors"
	"slices"
	"syscall"
)

// IsLocalFault says whether an error comes from the state of this machine, such as a full
// disk or a folder that has been removed. Neither a job nor a peer is to blame for it.
func IsLocalFault(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	return slices.Contains(localFaults, errno)
}

var localFaults = []syscall.Errno{
	syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EROFS, syscall.EIO, syscall.ESTALE, syscall.ENOENT, syscall.EACCES,
	syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS,
}

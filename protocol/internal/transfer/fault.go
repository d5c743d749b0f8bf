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

// IsDiskFull says whether deleting files could mend an error.
func IsDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// IsBadName says whether an error comes from a name that a file system cannot hold.
func IsBadName(err error) bool { return errors.Is(err, syscall.ENAMETOOLONG) }

var localFaults = []syscall.Errno{
	syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EROFS, syscall.EIO, syscall.ESTALE, syscall.ENOENT, syscall.EACCES,
	syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOBUFS,
}

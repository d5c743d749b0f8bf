package files

import (
	"errors"
	"net/http"
	"syscall"
)

// The reasons for which a transfer fails, other than the shelf's own.
var (
	ErrNoStore  = errors.New("this broker takes no files: with the postgres engine, set files.url to an S3 bucket that the brokers share")
	ErrNotFound = errors.New("the file store has no such file; it was never uploaded, or has gone after files.retention or for files.max_total")
	ErrTooLarge = errors.New("the file is too large")
	ErrFull     = errors.New("the file store is full")
	ErrBroken   = errors.New("the upload broke off")
	ErrChecksum = errors.New("the content does not match its checksum")
	errDeposed  = errors.New("this broker no longer leads")
)

// Status returns the HTTP status for an error of a transfer.
func Status(err error) int {
	switch {
	case errors.Is(err, ErrNoStore):
		return http.StatusNotImplemented
	case errors.Is(err, ErrNotFound):
		return http.StatusNotFound
	case errors.Is(err, ErrTooLarge):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, ErrFull), isDiskFull(err):
		return http.StatusInsufficientStorage
	case errors.Is(err, ErrBroken):
		return http.StatusBadRequest
	case errors.Is(err, ErrChecksum):
		return http.StatusUnprocessableEntity
	}
	return http.StatusServiceUnavailable
}

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EFBIG)
}

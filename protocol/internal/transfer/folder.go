// Package transfer owns the files that jobs bring and leave behind: their archives, a
// worker's cache of outputs, and the HTTPS that moves files and logs between workers,
// clients and the broker's file store. It speaks no ZeroMQ; callers bring the broker's grants.
package transfer

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// Folder returns the name of the folder for a job ID, which no other ID shares.
// An ID is its own name unless it is . or .., holds a slash, a percent sign or a
// control character, or is too long for a file system.
func Folder(id string) string {
	const longest, kept = 255, 128
	var name strings.Builder
	for _, b := range []byte(id) {
		if b == '/' || b == '%' || b < ' ' || b == 0x7f || id == "." || id == ".." {
			fmt.Fprintf(&name, "%%%02X", b)
		} else {
			name.WriteByte(b)
		}
	}
	if name.Len() == 0 || name.Len() > longest {
		// No short name holds %-, so this one cannot collide with them.
		start := url.PathEscape(id)
		return fmt.Sprintf("%s%%-%x", start[:min(len(start), kept)], sha256.Sum256([]byte(id)))
	}
	return name.String()
}

// IsEmpty says whether dir is a folder with nothing in it. It follows no link. It runs several
// times for each job, and costs half of what [os.ReadDir] does.
func IsEmpty(dir string) (bool, error) {
	fd, err := syscall.Open(dir, syscall.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
	if err != nil {
		return false, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	defer syscall.Close(fd)
	var entries [1 << 10]byte
	for {
		n, err := syscall.ReadDirent(fd, entries[:])
		if err != nil {
			return false, &fs.PathError{Op: "read", Path: dir, Err: err}
		}
		if _, names, _ := syscall.ParseDirent(entries[:n], 1, nil); names > 0 || n == 0 {
			return names == 0, nil
		}
	}
}

// RemoveAll deletes a tree even if a job left folders in it that are read-only.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}

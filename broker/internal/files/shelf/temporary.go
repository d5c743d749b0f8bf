package shelf

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const temporaryPattern = "evalbroker-files-*"

// A Temporary is a directory that lasts as long as one broker. The broker holds a
// lock on it, so the next one can tell a killed broker's directory and remove it.
type Temporary struct{ dir *os.File }

// NewTemporary makes a directory in the system's temporary one.
func NewTemporary() (*Temporary, error) {
	removeAbandoned()
	path, err := os.MkdirTemp("", temporaryPattern)
	if err != nil {
		return nil, err
	}
	return lockTemporary(path)
}

func lockTemporary(path string) (*Temporary, error) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	return &Temporary{dir}, nil
}

// removeAbandoned spares a new directory, whose maker may be about to lock it.
func removeAbandoned() {
	paths, _ := filepath.Glob(filepath.Join(os.TempDir(), temporaryPattern))
	for _, path := range paths {
		info, err := os.Lstat(path)
		if err != nil || time.Since(info.ModTime()) < time.Minute || int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
			continue
		}
		if abandoned, err := lockTemporary(path); err == nil {
			_ = abandoned.Remove()
		}
	}
}

// Path returns the directory's path.
func (t *Temporary) Path() string { return t.dir.Name() }

// Remove deletes the directory and all in it.
func (t *Temporary) Remove() error { return errors.Join(os.RemoveAll(t.Path()), t.dir.Close()) }

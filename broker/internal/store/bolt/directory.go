package bolt

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
)

const pidName = "pid"

// A directory is a store's directory, locked against every other user of it.
type directory struct {
	path string
	file *os.File
}

func createDirectory(path string) (*directory, error) {
	if err := makeDirectory(filepath.Clean(path)); err != nil {
		return nil, err
	}
	return lockDirectory(path)
}

// makeDirectory is os.MkdirAll, with each new entry synced.
func makeDirectory(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) || parent == path {
		return err
	}
	if err := makeDirectory(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	f, err := os.Open(parent)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// lockDirectory locks the directory itself, which works on a full or read-only disk.
func lockDirectory(path string) (*directory, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	d := &directory{path, f}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		if errors.Is(err, syscall.EWOULDBLOCK) {
			err = fmt.Errorf("in use by %s; stop it, or use another directory", d.holder())
		}
		return nil, errors.Join(err, f.Close())
	}
	// The pid only improves the message above, so it may fail to be written.
	_ = os.Remove(d.join(pidName))
	_ = os.WriteFile(d.join(pidName), strconv.AppendInt(nil, int64(os.Getpid()), 10), 0o600)
	return d, nil
}

func (d *directory) holder() string {
	text, _ := os.ReadFile(d.join(pidName))
	if pid, err := strconv.Atoi(string(text)); err == nil {
		return fmt.Sprintf("another evalbroker (pid %d)", pid)
	}
	return "another evalbroker"
}

func (d *directory) unlock() error {
	_ = os.Remove(d.join(pidName))
	// Closing alone leaves the lock with a child that is between fork and exec.
	return errors.Join(syscall.Flock(int(d.file.Fd()), syscall.LOCK_UN), d.file.Close())
}

func (d *directory) join(name string) string { return filepath.Join(d.path, name) }

// isNew reports whether no store was ever made here. A journal alone is what is
// left of one.
func (d *directory) isNew() bool {
	_, file := os.Lstat(d.join(FileName))
	_, journal := os.Lstat(d.join(journalName))
	return errors.Is(file, fs.ErrNotExist) && errors.Is(journal, fs.ErrNotExist)
}

// replace gives a name to the file that write makes and syncs, so that a crash
// never leaves a part of it under that name.
func (d *directory) replace(name string, write func(path string) error) error {
	draft := d.join(name + ".new")
	if err := os.Remove(draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := write(draft); err != nil {
		_ = os.Remove(draft) // the next attempt removes it too
		return err
	}
	if err := os.Rename(draft, d.join(name)); err != nil {
		return err
	}
	return d.file.Sync()
}

package worker

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

// ErrWorkDirInUse is the error of [Worker.Run] when another worker has its WorkDir.
var ErrWorkDirInUse = errors.New("another worker is using it; give each worker its own")

// A workDir may be a folder with other uses, so only names of ours are touched in it.
type workDir struct {
	path, jobs, outputs, copies string
	suffix                      string // of the worker's default name

	lock      *os.File
	temporary string
}

func openWorkDir(path string) (*workDir, error) {
	d := &workDir{}
	if err := d.open(path); err != nil {
		return nil, fmt.Errorf("work directory %s: %w", cmp.Or(path, os.TempDir()), errors.Join(err, d.release()))
	}
	return d, nil
}

func (d *workDir) open(path string) (err error) {
	if path == "" {
		if d.temporary, err = os.MkdirTemp("", "evalbroker-worker-"); err != nil {
			return err
		}
	}
	if d.path, err = filepath.Abs(cmp.Or(path, d.temporary)); err != nil {
		return err
	}
	d.jobs, d.outputs = filepath.Join(d.path, "evalbroker-jobs"), filepath.Join(d.path, "evalbroker-outputs")
	d.copies = filepath.Join(d.path, "evalbroker-cache")
	if err := d.takeLock(); err != nil {
		return err
	}
	// What a killed worker left is removed if it can be. No later job gets the same folder.
	d.clear()
	return d.restore()
}

// clear leaves only the outputs.
func (d *workDir) clear() {
	_ = transfer.RemoveAll(d.jobs)
	_ = transfer.RemoveAll(d.copies)
}

// restore makes again what a cleaner has removed.
func (d *workDir) restore() error {
	if !d.isLocked() {
		if err := d.takeLock(); err != nil {
			return err
		}
	}
	return os.MkdirAll(d.jobs, 0o755)
}

func (d *workDir) lockPath() string { return filepath.Join(d.path, "evalbroker-worker.lock") }

// isLocked says whether the file that this worker has locked is still in its place.
func (d *workDir) isLocked() bool {
	held, err := d.lock.Stat()
	if err != nil {
		return false
	}
	found, err := os.Stat(d.lockPath())
	return err == nil && os.SameFile(held, found)
}

func (d *workDir) takeLock() error {
	if err := os.MkdirAll(d.path, 0o700); err != nil {
		return err
	}
	// Another user could have made a folder of this name since a cleaner removed ours.
	if info, err := os.Lstat(d.path); d.temporary != "" && (err != nil || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid()) {
		return cmp.Or(err, fmt.Errorf("%s now belongs to another user", d.path))
	}
	lock, err := os.OpenFile(d.lockPath(), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		err = ErrWorkDirInUse
	}
	if err == nil {
		err = d.keepSuffix(lock)
	}
	if err != nil {
		return errors.Join(err, unlock(lock))
	}
	_ = unlock(d.lock)
	d.lock = lock
	return nil
}

// keepSuffix reads the suffix of the default name from the lock, or else stores one.
// The host's name is not stored, so that cloned disks still give different names.
func (d *workDir) keepSuffix(lock *os.File) error {
	stored, err := io.ReadAll(io.LimitReader(lock, 64))
	suffix := strings.TrimSpace(string(stored))
	d.suffix = cmp.Or(d.suffix, suffix, strings.ToLower(rand.Text()[:6]))
	if err == nil && suffix == "" {
		_, err = fmt.Fprintln(lock, d.suffix)
	}
	return err
}

func (d *workDir) defaultName() string {
	host, _ := os.Hostname()
	return cmp.Or(host, "worker") + "-" + d.suffix
}

func (d *workDir) close() {
	if d.isLocked() { // Otherwise the folder may be another worker's by now.
		d.clear()
	}
	_ = d.release()
}

func (d *workDir) release() error {
	err := unlock(d.lock)
	if d.temporary != "" {
		err = errors.Join(err, transfer.RemoveAll(d.temporary))
	}
	return err
}

func unlock(lock *os.File) error {
	if lock == nil {
		return nil
	}
	// A child between fork and exec shares the lock, so closing alone may not free it.
	_ = syscall.Flock(int(lock.Fd()), syscall.LOCK_UN)
	return lock.Close()
}

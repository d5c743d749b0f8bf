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
	jobs, outputs string
	name          string // the worker's default name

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
	if path, err = filepath.Abs(cmp.Or(path, d.temporary)); err != nil {
		return err
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	if d.lock, err = os.OpenFile(filepath.Join(path, "evalbroker-worker.lock"), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		return err
	}
	if err = syscall.Flock(int(d.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return ErrWorkDirInUse
	}
	if err != nil {
		return err
	}
	d.jobs, d.outputs = filepath.Join(path, "evalbroker-jobs"), filepath.Join(path, "evalbroker-outputs")
	// What a killed worker left is removed if it can be. No later job gets the same folder.
	_ = transfer.RemoveAll(d.jobs)
	return errors.Join(os.MkdirAll(d.jobs, 0o755), d.readName())
}

// readName keeps only the suffix, so that cloned disks still give different names.
func (d *workDir) readName() error {
	stored, err := io.ReadAll(io.LimitReader(d.lock, 64))
	suffix := strings.TrimSpace(string(stored))
	if err == nil && suffix == "" {
		suffix = strings.ToLower(rand.Text()[:6])
		_, err = fmt.Fprintln(d.lock, suffix)
	}
	host, _ := os.Hostname()
	d.name = cmp.Or(host, "worker") + "-" + suffix
	return err
}

func (d *workDir) close() {
	_ = transfer.RemoveAll(d.jobs)
	_ = d.release()
}

func (d *workDir) release() (err error) {
	if d.lock != nil {
		// A child between fork and exec shares the lock, so closing alone may not free it.
		_ = syscall.Flock(int(d.lock.Fd()), syscall.LOCK_UN)
		err = d.lock.Close()
	}
	if d.temporary != "" {
		err = errors.Join(err, transfer.RemoveAll(d.temporary))
	}
	return err
}

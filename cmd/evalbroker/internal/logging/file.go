package logging

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/evalbroker/evalbroker/config"
)

// A file is rotated at a size in bytes. Lumberjack counts whole megabytes, so it
// is told when to rotate, and left to name and prune the old files.
type file struct {
	*lumberjack.Logger
	size, maxSize int64
	stale         atomic.Bool // the next line goes to whatever file has the name then
}

// openFile with lazy makes no file until there is a line for it.
func openFile(settings config.Logger, lazy bool) (*file, error) {
	f := &file{
		Logger:  &lumberjack.Logger{Filename: settings.File + ".log", MaxSize: math.MaxInt32, MaxBackups: settings.Rotations},
		maxSize: settings.MaxSize,
	}
	if lazy {
		f.stale.Store(true)
		return f, nil
	}
	return f, f.prepare()
}

// prepare creates the file if it is missing, and learns its size. Lumberjack opens
// lazily, which is too late to refuse a start. It keeps the mode that is set here.
func (f *file) prepare() error {
	if err := os.MkdirAll(filepath.Dir(f.Filename), 0o750); err != nil {
		return err
	}
	opened, err := os.OpenFile(f.Filename, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o640)
	if err != nil {
		return err
	}
	info, err := opened.Stat()
	if err = errors.Join(err, opened.Close()); err != nil {
		return err
	}
	f.size = info.Size()
	return nil
}

func (f *file) Write(line []byte) (int, error) {
	if f.stale.Swap(false) {
		if err := errors.Join(f.Close(), f.prepare()); err != nil {
			f.stale.Store(true)
			return 0, err
		}
	}
	if f.size > 0 && f.size+int64(len(line)) > f.maxSize {
		if err := f.rotate(); err != nil {
			return 0, err
		}
		f.size = 0
	}
	n, err := f.Logger.Write(line)
	f.size += int64(n)
	return n, err
}

func (f *file) rotate() error {
	if f.MaxBackups > 0 {
		time.Sleep(time.Millisecond) // An old file is named for its millisecond, and would replace one of the same.
		return f.Rotate()
	}
	// To lumberjack, keeping 0 files means keeping all.
	return errors.Join(f.Close(), os.WriteFile(f.Filename, nil, 0o640))
}

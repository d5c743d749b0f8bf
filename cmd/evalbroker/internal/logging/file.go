package logging

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/evalbroker/evalbroker/config"
)

// A file is rotated at a size in bytes. Lumberjack counts whole megabytes, so it
// is told when to rotate, and left to name and prune the old files.
type file struct {
	*lumberjack.Logger
	size, maxSize int64
}

func openFile(settings config.Logger) (*file, error) {
	path := settings.File + ".log"
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return nil, err
	}
	// Lumberjack opens lazily, which is too late to refuse a start. It keeps this mode.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o640)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err = errors.Join(err, f.Close()); err != nil {
		return nil, err
	}
	return &file{
		Logger:  &lumberjack.Logger{Filename: path, MaxSize: math.MaxInt32, MaxBackups: settings.Rotations},
		size:    info.Size(),
		maxSize: settings.MaxSize,
	}, nil
}

func (f *file) Write(line []byte) (int, error) {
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

package shelf

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const draftPrefix = "partial-"

// A Folder is a shelf in the directory with this path. The directory is made when
// it is first written to, so that a broker starts on a full disk.
type Folder string

// Path returns where an object lies.
func (f Folder) Path(name string) string { return filepath.Join(string(f), name) }

// Make creates the directory if it is missing.
func (f Folder) Make() error {
	if _, err := os.Stat(string(f)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	return Folder(filepath.Dir(string(f))).Sync()
}

// Sync makes the directory's names outlast a power cut.
func (f Folder) Sync() error {
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// Draft implements [Shelf].
func (f Folder) Draft() (Draft, error) {
	if err := f.Make(); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(string(f), draftPrefix)
	if err != nil {
		return nil, err
	}
	return folderDraft{file, f}, nil
}

type folderDraft struct {
	file   *os.File
	folder Folder
}

func (d folderDraft) Write(p []byte) (int, error) { return d.file.Write(p) }

func (d folderDraft) Commit(_ context.Context, name string) error {
	if err := d.file.Sync(); err != nil {
		return err
	}
	if err := os.Rename(d.file.Name(), d.folder.Path(name)); err != nil {
		return err
	}
	return d.folder.Sync()
}

func (d folderDraft) Close() {
	_ = d.file.Close()
	_ = os.Remove(d.file.Name())
}

// Open implements [Shelf].
func (f Folder) Open(_ context.Context, name string) (io.ReadCloser, int64, error) {
	file, err := os.Open(f.Path(name))
	if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

// Delete implements [Shelf].
func (f Folder) Delete(_ context.Context, name string) error {
	return unlessMissing(os.Remove(f.Path(name)))
}

// List implements [Shelf].
func (f Folder) List(ctx context.Context) (objects []Object, err error) {
	entries, err := os.ReadDir(string(f))
	if err != nil {
		return nil, unlessMissing(err)
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if failure := errors.Join(unlessMissing(err), ctx.Err()); failure != nil {
			return nil, failure
		}
		if err == nil && !info.IsDir() && !strings.HasPrefix(info.Name(), draftPrefix) {
			objects = append(objects, Object{info.Name(), info.Size(), info.ModTime()})
		}
	}
	return objects, nil
}

// Tidy implements [Shelf].
func (f Folder) Tidy(ctx context.Context) error {
	entries, err := os.ReadDir(string(f))
	err = unlessMissing(err)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix) {
			err = errors.Join(err, f.Delete(ctx, entry.Name()))
		}
	}
	return err
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

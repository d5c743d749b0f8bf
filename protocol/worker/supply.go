package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/filecache"
	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

// The file cache's keys are a checksum after one of these. The same bytes can be a tar file that
// a user sent and the archive of an output.
const (
	keyDownload = "download:" // as the file store holds it
	keyFile     = "file:"
	keyOutput   = "output:"
)

// supply gives a job its files, its standard input, and the outputs that it comes after.
func (f *files) supply(ctx context.Context, job *Job, run protocol.Run) error {
	for _, file := range run.Setting.Files {
		if err := f.bringFile(ctx, job, file); err != nil {
			return blame(fmt.Errorf("getting the file %q (%s%s): %w", file.Name, protocol.SumPrefix, file.Sum, err))
		}
	}
	if sum := run.Setting.Stdin; sum != "" {
		if err := f.bringStdin(ctx, job, sum); err != nil {
			return blame(fmt.Errorf("getting the standard input (%s%s): %w", protocol.SumPrefix, sum, err))
		}
	}
	brought := map[string]bool{}
	for _, input := range run.Inputs {
		if brought[input.ID] {
			continue
		}
		brought[input.ID] = true
		if err := f.bringInput(ctx, job, input); err != nil {
			return internalOrTrouble(fmt.Errorf("getting the output of job %q: %w", input.ID, err))
		}
	}
	return nil
}

var errStdinIsFolder = errors.New("it is a folder, not a file")

// blame fails the job only for what no other worker would do better.
func blame(err error) error {
	switch {
	case errors.Is(err, transfer.ErrMissing), errors.Is(err, transfer.ErrRefused), errors.Is(err, errStdinIsFolder), transfer.IsBadName(err):
		return err
	case errors.Is(err, transfer.ErrStoreAway):
		return Trouble(err)
	}
	return internalOrTrouble(err)
}

func (f *files) bringFile(ctx context.Context, job *Job, file protocol.File) error {
	dir, err := job.Dir()
	if err != nil {
		return err
	}
	target := filepath.Join(dir, filepath.FromSlash(file.Name))
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	maker := f.copier(ctx, file.Sum)
	if f.mountsReadOnly { // One copy serves all, so the download itself need not be kept.
		maker = f.downloader(ctx, file.Sum, transfer.Expand)
	}
	return f.place(ctx, job, keyFile+file.Sum, target, maker)
}

// bringStdin never shares a copy, since a job can open its standard input again for writing.
func (f *files) bringStdin(ctx context.Context, job *Job, sum string) error {
	loan, err := f.copies.Lend(keyFile+sum, "", f.copier(ctx, sum))
	if err != nil {
		return err
	}
	job.files.loans, job.files.stdin = append(job.files.loans, loan), loan.Path
	info, err := os.Stat(loan.Path)
	if err == nil && info.IsDir() {
		return errStdinIsFolder
	}
	return err
}

func (f *files) bringInput(ctx context.Context, job *Job, input protocol.Input) error {
	dir, err := job.InputDir()
	if err != nil {
		return err
	}
	return f.place(ctx, job, keyOutput+input.Output.Sum, filepath.Join(dir, transfer.Folder(input.ID)), func(path string) error {
		return f.cache.Unpack(ctx, input.Output, path, func() error { return f.download(ctx, input.Output) })
	})
}

// place moves a copy to the target, or makes a mount point there for a shared copy.
func (f *files) place(ctx context.Context, job *Job, key, target string, maker filecache.Maker) (err error) {
	var loan *filecache.Loan
	if f.mountsReadOnly {
		loan, err = f.copies.Share(ctx, key, maker)
	} else {
		loan, err = f.copies.Lend(key, target, maker)
	}
	if err != nil {
		return err
	}
	job.files.loans = append(job.files.loans, loan)
	job.files.mounts = append(job.files.mounts, Mount{loan.Path, target})
	if !f.mountsReadOnly {
		return nil
	}
	info, err := os.Stat(loan.Path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return os.Mkdir(target, 0o755)
	}
	return os.WriteFile(target, nil, 0o600)
}

// copier makes copies of a file from one download, which no job gets to see.
func (f *files) copier(ctx context.Context, sum string) filecache.Maker {
	return func(path string) error {
		loan, err := f.copies.Share(ctx, keyDownload+sum, f.downloader(ctx, sum, saveAsIs))
		if err != nil {
			return err
		}
		defer loan.Return()
		download, err := os.Open(loan.Path)
		if err != nil {
			return err
		}
		defer download.Close()
		info, err := download.Stat()
		if err != nil {
			return err
		}
		return transfer.Expand(ctx, download, info.Size(), path)
	}
}

func (f *files) downloader(ctx context.Context, sum string, save func(context.Context, io.Reader, int64, string) error) filecache.Maker {
	return func(path string) error {
		return f.broker.withStore(ctx, func(store *transfer.Store) error {
			if err := transfer.RemoveAll(path); err != nil { // what an earlier try left
				return err
			}
			return store.Get(ctx, sum, func(content io.Reader, size int64) error { return save(ctx, content, size, path) })
		})
	}
}

func saveAsIs(_ context.Context, content io.Reader, _ int64, path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o400)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

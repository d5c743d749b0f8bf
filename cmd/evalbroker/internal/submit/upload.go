package submit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// A fileStore is the part of a [client.Client] that uploads.
type fileStore interface {
	Put(ctx context.Context, path string) (sum string, err error)
	PutReader(ctx context.Context, r io.Reader) (sum string, err error)
}

// An uploader sends the local files of jobs to the broker.
type uploader struct {
	store fileStore
	local *localFiles
	stdin io.Reader
	log   io.Writer // for the progress bar
}

// upload sends each local file of the jobs once. It returns copies of the jobs that have the
// files' checksums in place of the stand-ins.
func (u *uploader) upload(ctx context.Context, jobs []client.Job) ([]client.Job, error) {
	if err := u.sendAll(ctx, u.local.of(jobs...)); err != nil {
		return nil, err
	}
	return u.withSums(jobs), nil
}

func (u *uploader) sendAll(ctx context.Context, files []*localFile) error {
	const atOnce = 8 // enough for small files to share the broker's syncs
	if len(files) == 0 {
		return nil
	}
	bar := terminal.NewProgress(u.log, "uploading", len(files))
	defer bar.Close()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, file := range files {
		group.Go(func() error {
			defer bar.Add(1)
			return u.send(ctx, file)
		})
	}
	return group.Wait()
}

// withSums returns the jobs with the checksums of their uploaded files. It changes only copies.
func (u *uploader) withSums(jobs []client.Job) []client.Job {
	if len(u.local.files) == 0 {
		return jobs
	}
	jobs = slices.Clone(jobs)
	for i := range jobs {
		options := &jobs[i].Options
		options.Stdin, options.Files = u.local.sumFor(options.Stdin), slices.Clone(options.Files)
		for j := range options.Files {
			options.Files[j].Sum = u.local.sumFor(options.Files[j].Sum)
		}
	}
	return jobs
}

// send refuses a file that has changed since its first upload, since the jobs of one
// command must all get the same content.
func (u *uploader) send(ctx context.Context, file *localFile) (err error) {
	var sum string
	if file.stream {
		sum, err = u.sendStream(ctx, file)
	} else {
		sum, err = u.store.Put(ctx, file.path)
	}
	switch {
	case err != nil:
		return err
	case file.sum != "" && sum != file.sum:
		return fmt.Errorf("%s has changed since it was first uploaded", file.path)
	}
	file.sum = sum
	return nil
}

// sendStream keeps a copy of what it reads, for a second upload.
func (u *uploader) sendStream(ctx context.Context, file *localFile) (sum string, err error) {
	if file.copy != nil {
		if _, err := file.copy.Seek(0, io.SeekStart); err != nil {
			return "", err
		}
		return u.store.PutReader(ctx, file.copy)
	}
	name, in := "standard input", u.stdin
	if file.path != "-" {
		opened, err := os.Open(file.path)
		if err != nil {
			return "", err
		}
		defer opened.Close()
		name, in = file.path, opened
	}
	if file.copy, err = namelessFile(); err == nil {
		sum, err = putUntilDone(ctx, u.store, io.TeeReader(in, file.copy))
	}
	if err != nil {
		return "", fmt.Errorf("uploading %s: %w", name, err)
	}
	return sum, nil
}

func putUntilDone(ctx context.Context, store fileStore, in io.Reader) (sum string, err error) {
	r := untilDone(ctx, in)
	defer r.Close()
	return store.PutReader(ctx, r)
}

// untilDone returns a reader that fails when ctx ends, also if in is a silent pipe or a keyboard.
func untilDone(ctx context.Context, in io.Reader) io.ReadCloser {
	r, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.CloseWithError(ctx.Err()) })
	go func() {
		defer stop()
		_, err := io.Copy(w, in)
		w.CloseWithError(err)
	}()
	return r
}

// canMend says whether a job was rejected for a missing file, and has files to upload again.
func (u *uploader) canMend(job client.Job, verdict error) bool {
	rejection, rejected := errors.AsType[*client.RejectedError](verdict)
	return rejected && rejection.Code == protocol.RejectMissingFile && len(u.local.of(job)) > 0
}

// namelessFile returns a temporary file that lasts only while it is open.
func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "evalbroker-")
	if err == nil {
		_ = os.Remove(file.Name())
	}
	return file, err
}

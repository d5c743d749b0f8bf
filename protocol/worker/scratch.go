package worker

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	watchInterval = 250 * time.Millisecond
	probeBytes    = 64 << 10 // a disk that cannot take this much is full
)

// A scratch is the folder in which running jobs have theirs. It makes again what a
// cleaner removes, and knows which jobs that may have hurt. It is safe for concurrent use.
//
// A job may remove its own folders, so their absence proves nothing. The evidence is two
// entries that no job is told of: a file, and an empty folder.
type scratch struct {
	dir         *workDir
	file, empty string
	wiped       func() // called after a cleaner has removed files

	mu     sync.Mutex
	sweeps sweeps
	spares []spare
	live   map[*folder]sweeps // the jobs' folders, and the sweeps before each was made
}

// sweeps counts the times that a cleaner was noticed.
type sweeps struct{ ofFiles, ofEmptyFolders int }

func openScratch(dir *workDir, wiped func()) (*scratch, error) {
	s := &scratch{
		dir: dir, wiped: wiped, live: map[*folder]sweeps{},
		file: filepath.Join(dir.jobs, "canary"), empty: filepath.Join(dir.jobs, "canary.d"),
	}
	return s, s.mend()
}

// mend needs mu. It keeps the canaries new, so that a cleaner of old files spares them.
func (s *scratch) mend() error {
	noFile, noFolder := keepNew(s.file), keepNew(s.empty)
	if noFile == nil && noFolder == nil {
		return nil
	}
	if errors.Is(noFolder, fs.ErrNotExist) {
		s.sweeps.ofEmptyFolders++
	}
	if errors.Is(noFile, fs.ErrNotExist) {
		s.sweeps.ofFiles++
		s.wiped()
	}
	if err := s.dir.restore(); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(s.file, []byte("If this file goes, the worker knows that a cleaner was here.\n"), 0o600), os.MkdirAll(s.empty, 0o700))
}

// keepNew seldom writes, since it is called several times for each job.
func keepNew(path string) error {
	info, err := os.Lstat(path)
	if now := time.Now(); err == nil && now.Sub(info.ModTime()) > watchInterval {
		return os.Chtimes(path, now, now)
	}
	return err
}

// create makes a job's folder.
func (s *scratch) create(f *folder) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.mend()
	if err == nil {
		err = s.makeFolder(f)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) { // See [Job.Paths].
		return fmt.Errorf("making the job's folder: %w", err)
	}
	s.live[f] = s.sweeps
	return nil
}

// release stops watching a job's folders, and says what a cleaner has removed since they
// were made.
func (s *scratch) release(folders ...*folder) (files, emptyFolders bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_ = s.mend() // The next job meets the same error.
	for _, f := range folders {
		if before, ok := s.live[f]; ok {
			files = files || before.ofFiles != s.sweeps.ofFiles
			emptyFolders = emptyFolders || before.ofEmptyFolders != s.sweeps.ofEmptyFolders
			delete(s.live, f)
		}
	}
	return files, emptyFolders
}

// watch gives running jobs their folders back, most often before they miss them.
func (s *scratch) watch(ctx context.Context) {
	for pause(ctx, watchInterval); ctx.Err() == nil; pause(ctx, watchInterval) {
		s.restoreFolders()
		s.dropSpares()
	}
}

func (s *scratch) restoreFolders() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, err := os.Stat(s.file); err == nil && len(s.live) == 0 || s.mend() != nil {
		return
	}
	for f, before := range s.live {
		if before != s.sweeps {
			_ = os.Mkdir(f.path, 0o755)
		}
	}
}

// check says why a job could not keep its files here now.
func (s *scratch) check() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.mend()
	for _, dir := range []string{s.dir.jobs, s.dir.outputs} {
		if err == nil {
			err = probe(dir)
		}
	}
	if err != nil {
		return fmt.Errorf("the work directory cannot be used: %w", err)
	}
	return nil
}

func probe(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(dir, "probe")
	defer os.Remove(path)
	return os.WriteFile(path, make([]byte, probeBytes), 0o600)
}

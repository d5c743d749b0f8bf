package worker

import (
	"os"
	"syscall"
	"time"

	"github.com/evalbroker/evalbroker/protocol/internal/transfer"
)

// spareAge is how long after its making a folder may go to another job. Only short jobs gain by it.
const spareAge = time.Second

// ReuseFolders is the handler's word that nothing which the job has started can still reach its
// folders. Those that it has left untouched may then be renamed for a later job, which is several
// times cheaper than removing them and making new ones.
func (j *Job) ReuseFolders() { j.files.reusable.Store(true) }

// A spare is an empty folder that no job has, with how it looked when it was made.
type spare struct {
	path string
	made os.FileInfo
	at   time.Time
}

// isAsMade is a quick look, which may miss a change within one tick of the file system's clock.
func (s spare) isAsMade() bool {
	now, err := os.Lstat(s.path)
	if err != nil || !os.SameFile(now, s.made) {
		return false
	}
	a, b := now.Sys().(*syscall.Stat_t), s.made.Sys().(*syscall.Stat_t)
	return now.Mode() == s.made.Mode() && now.ModTime().Equal(s.made.ModTime()) && a.Uid == b.Uid && a.Gid == b.Gid && changeTime(a) == changeTime(b)
}

// keep takes a job's folder as a spare, if it can be one.
func (s *scratch) keep(f *folder) bool {
	if f.origin.made == nil || time.Since(f.origin.at) > spareAge || !f.origin.isAsMade() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spares = append(s.spares, f.origin)
	return true
}

// makeFolder needs mu. A spare gets a new name, so that the paths which an earlier job knew lead
// nowhere.
func (s *scratch) makeFolder(f *folder) (err error) {
	f.origin = spare{path: f.path, at: time.Now()}
	if !s.takeSpare(f) {
		if err := os.Mkdir(f.path, 0o755); err != nil {
			return err
		}
	}
	f.origin.made, err = os.Lstat(f.path)
	return err
}

func (s *scratch) takeSpare(f *folder) bool {
	if len(s.spares) == 0 {
		return false
	}
	last := s.spares[len(s.spares)-1]
	s.spares = s.spares[:len(s.spares)-1]
	// This is not os.Rename, which would first look at the target.
	if syscall.Rename(last.path, f.path) != nil {
		_ = transfer.RemoveAll(last.path)
		return false
	}
	if empty, _ := transfer.IsEmpty(f.path); !empty {
		_ = transfer.RemoveAll(f.path)
		return false
	}
	f.origin.at = last.at
	return true
}

// dropSpares removes the folders that no job has come for.
func (s *scratch) dropSpares() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, unused := range s.spares {
		_ = transfer.RemoveAll(unused.path)
	}
	s.spares = nil
}

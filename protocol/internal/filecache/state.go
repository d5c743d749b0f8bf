package filecache

import (
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// blockBytes is about what even an empty file or folder costs.
const blockBytes = 4 << 10

// backdating is more than the coarsest step of a file system's clock.
const backdating = 3 * time.Second

// A state is what a copy looked like when it was made. It shows a change without reading the
// files, since the kernel sets an inode's ctime at each change and no call can set it back.
type state struct {
	known bool  // false if the copy could not be walked, so that it is used only once
	root  stamp // apart from the rest, since a move changes its ctime
	below uint64
	bytes int64
}

// A stamp is the part of an inode that reading leaves alone.
type stamp struct {
	inode, links, size, mtime, ctime int64
	mode, user, group                uint32
}

//nolint:gosec,unconvert // The fields' types differ between systems, and the values are only compared.
func stampOf(path string) (stamp, error) {
	var s unix.Stat_t
	err := unix.Lstat(path, &s)
	return stamp{int64(s.Ino), int64(s.Nlink), s.Size, s.Mtim.Nano(), s.Ctim.Nano(), uint32(s.Mode), s.Uid, s.Gid}, err
}

var seed = maphash.MakeSeed()

// seal returns the state of a new copy. It first sets the modification times back, because
// the clock behind ctime moves in steps, and a write may come within the same step.
func seal(root string) state {
	past := unix.NsecToTimespec(time.Now().Add(-backdating).UnixNano())
	return survey(root, func(path string) error {
		return unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{past, past}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// survey calls prepare, if there is one, for each entry before it looks at it.
func survey(root string, prepare func(path string) error) (s state) {
	var hash maphash.Hash
	hash.SetSeed(seed)
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && prepare != nil {
			err = prepare(path)
		}
		if err != nil {
			return err
		}
		entry, err := stampOf(path)
		s.bytes += max(entry.size, blockBytes)
		if path == root {
			s.root = entry
		} else {
			_, _ = hash.WriteString(path[len(root):])
			maphash.WriteComparable(&hash, entry)
		}
		return err
	})
	s.known, s.below = err == nil, hash.Sum64()
	return s
}

// matches looks at the root first, which spares the walk through what a job has put in its place.
func (s *state) matches(path string) bool { return s.rootMatches(path) && survey(path, nil) == *s }

func (s *state) rootMatches(path string) bool {
	root, err := stampOf(path)
	return s.known && err == nil && root == s.root
}

// move renames a copy, and notes the ctime that this gives it.
func (s *state) move(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	root, err := stampOf(to)
	if err != nil {
		return fmt.Errorf("%s: %w", to, err)
	}
	s.root = root
	return nil
}

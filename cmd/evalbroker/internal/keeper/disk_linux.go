package keeper

import (
	"io/fs"
	"os"
	"path"
	"syscall"
)

const (
	entryBytes = 256      // what a file counts for at least, so that empty ones are not free
	blockSlack = 64 << 10 // how far a file system may round a file's size up
)

// A diskMeter measures how much some folders have grown.
type diskMeter struct {
	folders     []string
	before      int64
	largestFile int64 // of those that were there before
}

func newDiskMeter(folders []string) diskMeter {
	m := diskMeter{folders: folders}
	t := m.tally()
	m.before, m.largestFile = t.bytes, t.largest
	return m
}

func (m diskMeter) growth() int64 { return m.tally().bytes - m.before }

type tally struct {
	bytes, largest int64
	linked         map[uint64]bool // the files with several names that have been counted
}

func (m diskMeter) tally() tally {
	t := tally{linked: map[uint64]bool{}}
	for _, folder := range m.folders {
		if info, err := os.Lstat(folder); err == nil && isClosed(info) {
			_ = os.Chmod(folder, info.Mode()|0o700)
		}
		// A Root keeps the command from leading the walk elsewhere with a link.
		if root, err := os.OpenRoot(folder); err == nil {
			t.add(root, ".")
			_ = root.Close()
		}
	}
	return t
}

// add skips what goes while it reads.
func (t *tally) add(root *os.Root, dir string) {
	folder, err := root.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return
	}
	entries, _ := folder.Readdir(0)
	_ = folder.Close()
	for _, info := range entries {
		t.bytes += t.sizeOf(info)
		if name := path.Join(dir, info.Name()); info.IsDir() {
			if isClosed(info) {
				_ = root.Chmod(name, info.Mode()|0o700)
			}
			t.add(root, name)
		}
	}
}

// isClosed says whether a folder's owner has to open it up to look inside.
func isClosed(info fs.FileInfo) bool { return info.IsDir() && info.Mode()&0o500 != 0o500 }

func (t *tally) sizeOf(info fs.FileInfo) int64 {
	stat := info.Sys().(*syscall.Stat_t)
	if !info.IsDir() && stat.Nlink > 1 {
		if t.linked[stat.Ino] {
			return entryBytes
		}
		t.linked[stat.Ino] = true
	}
	t.largest = max(t.largest, info.Size())
	return max(info.Size(), stat.Blocks*512-blockSlack, entryBytes)
}

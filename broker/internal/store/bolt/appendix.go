package bolt

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
)

// Rest lends what follows the last page of a directory's bbolt file. In a restored backup,
// that is whatever was appended to [WriteBackup]'s bytes. If use returns true, it is cut off.
// The directory is locked meanwhile. With no such file, use is not called.
func Rest(dir string, use func(rest *io.SectionReader) (cut bool, err error)) (err error) {
	d, err := lockDirectory(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return inDirectory(dir, err)
	}
	defer func() { err = errors.Join(err, d.unlock()) }()
	file, err := os.Open(d.join(FileName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return inDirectory(dir, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	end := min(endOfPages(file), info.Size())
	cut, err := use(io.NewSectionReader(file, end, info.Size()-end))
	if err != nil || !cut {
		return err
	}
	return errors.Join(os.Truncate(file.Name(), end), file.Sync())
}

// endOfPages reads the first meta page, which in a backup says the same as the second.
func endOfPages(file io.ReaderAt) int64 {
	const pageSizeAt, pageCountAt = 24, 56
	var meta [pageCountAt + 8]byte
	if _, err := file.ReadAt(meta[:], 0); err != nil {
		return math.MaxInt64
	}
	size := uint64(binary.NativeEndian.Uint32(meta[pageSizeAt:])) * binary.NativeEndian.Uint64(meta[pageCountAt:])
	return int64(min(size, math.MaxInt64))
}

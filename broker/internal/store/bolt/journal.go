package bolt

import (
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// The journal is a label in its first block, and then two halves of entries:
//
//	label   magic (8), store ID (8), file size (8)
//	entry   CRC-32C of the rest (4), store ID (8), commit number (8), length of the records (4), records
//	record  kind (1), key (8), length of the value (4), value
//
// Each entry starts a block, so a torn write cannot reach an earlier one. The ID
// is random, so no job's payload can pass for an entry.
const (
	journalName  = "journal"
	journalMagic = "evalbrkj"
	block        = 4096
	journalSize  = block + 8<<20
	labelSize    = 8 + 8 + 8
	entryHead    = 4 + 8 + 8 + 4
	recordHead   = keySize + 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type journal struct {
	file     *os.File
	id       uint64
	half     int64 // the size of one
	pos, end int64 // what is free of the half that is being filled
	buf      []byte
}

func label(id uint64, size int64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64([]byte(journalMagic), id), uint64(size))
}

// createJournal writes every block, so that a commit needs no room on the disk
// and its sync has no metadata to write.
func createJournal(dir *directory, id uint64, size int64) error {
	return dir.replace(journalName, func(path string) error {
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		buf := make([]byte, block)
		copy(buf, label(id, size))
		for pos := int64(0); pos < size && err == nil; pos += block {
			_, err = f.Write(buf)
			clear(buf)
		}
		return errors.Join(err, f.Sync(), f.Close())
	})
}

func openJournal(path string, id uint64) (*journal, error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil {
		err = datasync(f) // a killed broker's last entry is replayed, so it has to last
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	j := &journal{file: f, id: id, half: (info.Size() - block) / 2}
	j.rewind()
	return j, nil
}

func (j *journal) close() error { return j.file.Close() }

func (j *journal) room() int64 { return j.end - j.pos }

// rewind starts on the first half. Its entries must have been folded.
func (j *journal) rewind() { j.pos, j.end = block, block+j.half }

// turn starts on the other half. Its entries must have been folded.
func (j *journal) turn() {
	if j.end > block+j.half {
		j.rewind()
		return
	}
	j.pos, j.end = j.end, j.end+j.half
}

func wholeBlocks(size int64) int64 { return (size + block - 1) / block * block }

func entrySize(batch []store.Record) int64 {
	size := int64(entryHead)
	for _, r := range batch {
		size += recordHead + int64(len(r.Value))
	}
	return wholeBlocks(size)
}

// append writes and syncs an entry, for which there must be room.
func (j *journal) append(commit uint64, batch []store.Record) error {
	b := append(j.buf[:0], make([]byte, entryHead)...)
	for _, r := range batch {
		b = append(binary.BigEndian.AppendUint32(appendKey(b, r), uint32(len(r.Value))), r.Value...)
	}
	binary.BigEndian.PutUint64(b[4:], j.id)
	binary.BigEndian.PutUint64(b[12:], commit)
	binary.BigEndian.PutUint32(b[20:], uint32(len(b)-entryHead))
	binary.BigEndian.PutUint32(b, crc32.Checksum(b[4:], castagnoli))
	j.buf = append(b, make([]byte, wholeBlocks(int64(len(b)))-int64(len(b)))...)
	if _, err := j.file.WriteAt(j.buf, j.pos); err != nil {
		return err
	}
	j.pos += int64(len(j.buf))
	return datasync(j.file)
}

// An entry is one commit, as read back.
type entry struct {
	commit uint64
	batch  []store.Record
}

// readEntries returns the whole entries that come after a commit, in order.
func readEntries(data []byte, id, after uint64) []entry {
	var entries []entry
	for pos := block; pos+entryHead <= len(data); pos += block {
		b := data[pos:]
		commit, size := binary.BigEndian.Uint64(b[12:]), entryHead+int64(binary.BigEndian.Uint32(b[20:]))
		if binary.BigEndian.Uint64(b[4:]) != id || commit <= after || size > int64(len(b)) ||
			crc32.Checksum(b[4:size], castagnoli) != binary.BigEndian.Uint32(b) {
			continue
		}
		if batch, ok := decodeBatch(b[entryHead:size]); ok {
			entries = append(entries, entry{commit, batch})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.commit, b.commit) })
	return entries
}

func decodeBatch(b []byte) (batch []store.Record, ok bool) {
	for len(b) >= recordHead {
		end := recordHead + int64(binary.BigEndian.Uint32(b[keySize:]))
		if end > int64(len(b)) {
			return nil, false
		}
		batch = append(batch, store.Record{Kind: store.Kind(b[0]), Key: binary.BigEndian.Uint64(b[1:]), Value: string(b[recordHead:end])})
		b = b[end:]
	}
	return batch, len(b) == 0
}

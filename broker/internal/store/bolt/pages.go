package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"slices"
)

// bbolt trusts its pages: on a damaged one it may fault, loop forever or hand
// out a page that is in use, and it cannot read on past one. So a file is first
// read here, with every offset checked. The layout is bbolt's file format 2.
const (
	pageHead    = 16 // ID (8), type (2), count (2), further pages (4)
	elementSize = 16
	bucketHead  = 16 // root page (8), sequence (8)

	branchPage   = 0x01
	leafPage     = 0x02
	freelistPage = 0x10
	bucketFlag   = 0x01

	metaMagic = 0xED0CDAED
	longCount = 0xFFFF // a freelist's true count is then its first element
)

var native = binary.NativeEndian

type meta struct {
	Magic, Version, PageSize, Flags             uint32
	Root, Sequence, Freelist, Pages, Tx, Digest uint64
}

// A walk reads each page of a bbolt file once.
type walk struct {
	file    io.ReaderAt
	claimed []bool // by page: reached from the root, or free
	visit   func(key, value []byte)
	report  func(format string, args ...any)
}

// walkPages visits the keys and values that can be found, and reports the damage.
func walkPages(file io.ReaderAt, size int64, visit func(key, value []byte), report func(string, ...any)) {
	m, ok := newestMeta(file)
	if !ok {
		report("%s is not a store, or both of its meta pages are damaged", FileName)
		return
	}
	pages := min(m.Pages, uint64(size)/pageSize)
	if pages < m.Pages {
		report("%s is cut short: it has %d of %d bytes", FileName, size, m.Pages*pageSize)
	}
	w := &walk{file: file, claimed: make([]bool, pages), visit: visit, report: report}
	w.descend(m.Root, nil, nil)
	if err := w.claimFree(m.Freelist); err != nil {
		report("the list of free pages, page %d of %s, %v", m.Freelist, FileName, err)
		return // unreached pages may hold deleted records
	}
	w.adoptOrphans()
}

// newestMeta chooses as bbolt does. A torn meta page is a transaction that never
// finished, and a damaged one shows as a gap before the journal's commits.
func newestMeta(file io.ReaderAt) (newest meta, ok bool) {
	for id := range int64(2) {
		var m meta
		b := make([]byte, binary.Size(m))
		if _, err := file.ReadAt(b, id*pageSize+pageHead); err != nil {
			continue
		}
		digest := fnv.New64a()
		digest.Write(b[:len(b)-8])
		_, err := binary.Decode(b, native, &m)
		if err == nil && m.Magic == metaMagic && m.PageSize == pageSize && m.Digest == digest.Sum64() && (!ok || m.Tx > newest.Tx) {
			newest, ok = m, true
		}
	}
	return newest, ok
}

func pageType(page []byte) uint16 { return native.Uint16(page[8:]) }
func pageCount(page []byte) int   { return int(native.Uint16(page[10:])) }

// read returns a page with its further pages, none of which may be claimed.
func (w *walk) read(id uint64) ([]byte, error) {
	if id < 2 || id >= uint64(len(w.claimed)) {
		return nil, errors.New("is outside the file")
	}
	page := make([]byte, pageSize)
	if _, err := w.file.ReadAt(page, int64(id)*pageSize); err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	end := id + 1 + uint64(native.Uint32(page[12:]))
	if native.Uint64(page) != id || end > uint64(len(w.claimed)) {
		return nil, errors.New("has a damaged head")
	}
	for _, claimed := range w.claimed[id:end] {
		if claimed {
			return nil, errors.New("is used twice")
		}
	}
	page = slices.Grow(page, int(end-id-1)*pageSize)[:(end-id)*pageSize]
	if _, err := w.file.ReadAt(page[pageSize:], int64(id+1)*pageSize); err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	return page, nil
}

func (w *walk) claim(id uint64, page []byte) {
	for i := range uint64(len(page) / pageSize) {
		w.claimed[id+i] = true
	}
}

// descend reads the subtree at a page. Its keys must be from low up to high,
// where nil is no bound.
func (w *walk) descend(id uint64, low, high []byte) {
	page, err := w.read(id)
	if err == nil {
		w.claim(id, page)
		err = w.node(page, low, high)
	}
	if err != nil {
		w.report("page %d of %s %v", id, FileName, err)
	}
}

type element struct {
	key, value []byte
	child      uint64 // of a branch
	bucket     bool
}

// elements returns those of a page's elements that lie within it.
func elements(page []byte) (whole []element, err error) {
	kind, count := pageType(page), pageCount(page)
	if kind != branchPage && kind != leafPage || count == 0 || pageHead+count*elementSize > len(page) {
		return nil, errors.New("has a damaged head")
	}
	whole = make([]element, 0, count)
	for i := range count {
		b := page[pageHead+i*elementSize:]
		field := func(n int) uint64 { return uint64(native.Uint32(b[4*n:])) }
		var e element
		start, keyLen, valueLen := field(0), field(1), uint64(0)
		if kind == leafPage {
			e.bucket, start, keyLen, valueLen = field(0)&bucketFlag != 0, field(1), field(2), field(3)
		} else {
			e.child = native.Uint64(b[8:])
		}
		if start+keyLen+valueLen > uint64(len(b)) {
			err = errors.New("points outside itself")
			continue
		}
		e.key, e.value = b[start:start+keyLen], b[start+keyLen:start+keyLen+valueLen]
		whole = append(whole, e)
	}
	return whole, err
}

func (w *walk) node(page, low, high []byte) error {
	all, err := elements(page)
	for i, e := range all {
		next := high
		if i+1 < len(all) {
			next = all[i+1].key
		}
		// bbolt finds a page in its parent by the page's first key.
		if i == 0 && low != nil && !bytes.Equal(e.key, low) || next != nil && bytes.Compare(e.key, next) >= 0 {
			err = errors.New("has keys out of order")
		}
		switch {
		case pageType(page) == branchPage:
			w.descend(e.child, e.key, next)
		case e.bucket:
			if bucketErr := w.bucket(e); bucketErr != nil {
				err = bucketErr
			}
		default:
			w.visit(e.key, e.value)
		}
	}
	return err
}

func (w *walk) bucket(e element) error {
	if !bytes.Equal(e.key, bucketName) || len(e.value) < bucketHead {
		return errors.New("names an unknown bucket")
	}
	if root := native.Uint64(e.value); root != 0 {
		w.descend(root, nil, nil)
		return nil
	}
	inline := e.value[bucketHead:] // a small bucket's only page
	if len(inline) < pageHead {
		return errors.New("holds a damaged bucket")
	}
	return w.node(inline, nil, nil)
}

func (w *walk) claimFree(id uint64) error {
	page, err := w.read(id)
	if err != nil {
		return err
	}
	w.claim(id, page)
	count, ids := uint64(pageCount(page)), page[pageHead:]
	if count == longCount {
		count, ids = native.Uint64(ids), ids[8:]
	}
	if pageType(page) != freelistPage || count > uint64(len(ids)/8) {
		return errors.New("has a damaged head")
	}
	for i := range count {
		free := native.Uint64(ids[8*i:])
		if free < 2 || free >= uint64(len(w.claimed)) || w.claimed[free] {
			return fmt.Errorf("names page %d, which is in use or outside the file", free)
		}
		w.claimed[free] = true
	}
	return nil
}

// adoptOrphans reads the leaves that a damaged branch has cut off: they are
// neither free nor reached.
func (w *walk) adoptOrphans() {
	orphans := 0
	for id := uint64(2); id < uint64(len(w.claimed)); id++ {
		if w.claimed[id] {
			continue
		}
		orphans++
		if page, err := w.read(id); err == nil && pageType(page) == leafPage {
			w.descend(id, nil, nil)
		}
	}
	if orphans > 0 {
		w.report("%d pages of %s are cut off from its root", orphans, FileName)
	}
}

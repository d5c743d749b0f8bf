package transfer

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
)

// What the file store holds says by its first bytes what it is.
//
// A folder is a tar archive that starts with a global header of this name, which tar itself
// passes over. A file is its own bytes. Only a file that happens to start with either marker
// gets fileMarker put before it.
const (
	folderMarker      = "evalbroker-folder"
	folderHeaderBytes = 1024
	fileMarker        = "evalbroker-file\x00"
)

func startsAsFolder(start []byte) bool { return bytes.HasPrefix(start, []byte(folderMarker+"\x00")) }

func startsAsMarkedFile(start []byte) bool { return bytes.HasPrefix(start, []byte(fileMarker)) }

// markerBytes is enough of a start to tell both markers.
const markerBytes = len(folderMarker) + 1

// Content is a file or a folder as the file store holds it. It can be read many times.
type Content struct {
	protocol.Output
	open func() io.ReadCloser
}

func tooLarge(limit int64) error {
	return fmt.Errorf("it is larger than the broker's files.max_bytes, %d", limit)
}

// FileContent reads a regular file for its checksum. The file must stay open while the
// content is in use.
func FileContent(ctx context.Context, file *os.File, limit int64) (Content, error) {
	info, err := file.Stat()
	if err != nil {
		return Content{}, err
	}
	start := make([]byte, markerBytes)
	n, err := file.ReadAt(start, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return Content{}, err
	}
	marker := ""
	if startsAsFolder(start[:n]) || startsAsMarkedFile(start[:n]) {
		marker = fileMarker
	}
	if int64(len(marker))+info.Size() > limit {
		return Content{}, tooLarge(limit)
	}
	return measure(ctx, func() io.ReadCloser {
		return io.NopCloser(io.MultiReader(strings.NewReader(marker), io.NewSectionReader(file, 0, info.Size())))
	})
}

// Spool copies a stream to a file that has no name, so that it can be read twice. It stops
// one byte past the limit, which [FileContent] then refuses.
func Spool(ctx context.Context, from io.Reader, limit int64) (*os.File, error) {
	file, err := os.CreateTemp("", "evalbroker-put-")
	if err != nil {
		return nil, err
	}
	if err = os.Remove(file.Name()); err == nil {
		_, err = io.Copy(io.MultiWriter(until(ctx), file), io.LimitReader(from, limit+1))
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// FolderContent reads a folder for its checksum. That depends on the names, the bytes, the
// links and which files are executable, and on nothing else.
func FolderContent(ctx context.Context, dir string, limit int64) (Content, error) {
	return measure(ctx, func() io.ReadCloser {
		from, to := io.Pipe()
		go func() { to.CloseWithError(packFolder(ctx, dir, to, limit)) }()
		return from
	})
}

func packFolder(ctx context.Context, dir string, to io.Writer, limit int64) error {
	p := &packer{
		limit: limit, tooLarge: tooLarge(limit), plainModes: true,
		first: &tar.Header{Typeflag: tar.TypeXGlobalHeader, Name: folderMarker, PAXRecords: map[string]string{"comment": folderMarker}},
	}
	err := p.pack(ctx, dir, to)
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.reason
	}
	return err
}

func measure(ctx context.Context, open func() io.ReadCloser) (Content, error) {
	from, hash := open(), sha256.New()
	defer from.Close()
	size, err := io.CopyBuffer(io.MultiWriter(until(ctx), hash), from, make([]byte, bufferSize))
	return Content{protocol.Output{Sum: hex.EncodeToString(hash.Sum(nil)), Size: size}, open}, err
}

// until is a writer that fails once ctx has ended.
func until(ctx context.Context) watch { return func(int) error { return ctx.Err() } }

// Expand makes, at a path that does not exist, the file or the folder that a content of this
// size stands for. A file is executable. An error that wraps [ErrRefused] is the content's fault.
func Expand(ctx context.Context, content io.Reader, size int64, path string) error {
	from := bufio.NewReaderSize(io.TeeReader(content, until(ctx)), bufferSize)
	start, err := from.Peek(markerBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if startsAsFolder(start) {
		return expandFolder(from, size, path)
	}
	if startsAsMarkedFile(start) {
		_, _ = from.Discard(len(fileMarker)) // Peek has buffered them.
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = from.WriteTo(file)
	return errors.Join(err, file.Chmod(0o755), file.Close())
}

func expandFolder(from io.Reader, size int64, path string) error {
	if err := os.Mkdir(path, 0o755); err != nil {
		return err
	}
	source := &errorNoter{from: from}
	_, err := io.CopyN(io.Discard, source, folderHeaderBytes)
	if err == nil {
		err = unpack(source, size, path)
	}
	if _, _ = io.Copy(io.Discard, source); source.err != nil { // The checksum is known only at the end.
		return source.err
	}
	if err == nil || IsLocalFault(err) {
		return err
	}
	if refused, ok := errors.AsType[refusal](err); ok {
		err = refused.reason
	}
	return refusal{"the folder", err}
}

// An errorNoter tells a failure of the reading from a fault in what was read.
type errorNoter struct {
	from io.Reader
	err  error
}

func (e *errorNoter) Read(p []byte) (int, error) {
	n, err := e.from.Read(p)
	if e.err == nil && err != nil && !errors.Is(err, io.EOF) {
		e.err = err
	}
	return n, err
}

package backup

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"
)

// An appendix follows the records in a backup: this line, and then a tar archive.
const appendixStart = "evalbroker files and logs\n"

// lastEntry tells a whole archive from one that is cut between two entries.
const lastEntry = "end"

// ErrBrokenBackup marks an appendix that cannot be read to its end.
var ErrBrokenBackup = errors.New("the history and the files in the backup are cut short or damaged")

// WriteAppendix writes nothing if there are no items, so such a backup is the records alone.
func WriteAppendix(w io.Writer, from Source) error {
	buffered := bufio.NewWriterSize(w, 256<<10)
	var archive *tar.Writer
	err := from(func(item Item) error {
		if archive == nil {
			_, _ = buffered.WriteString(appendixStart) // A failure comes back from the next write.
			archive = tar.NewWriter(buffered)
		}
		if err := archive.WriteHeader(&tar.Header{Name: item.Folder + "/" + item.Name, Mode: 0o600, Size: item.Size}); err != nil {
			return err
		}
		_, err := io.Copy(archive, item.Content)
		return err
	})
	if err != nil || archive == nil {
		return err
	}
	return errors.Join(archive.WriteHeader(&tar.Header{Name: lastEntry, Mode: 0o600}), archive.Close(), buffered.Flush())
}

// FromAppendix returns the items in what follows a backup's records, or nil if that is no appendix.
func FromAppendix(rest *io.SectionReader) Source {
	start := make([]byte, len(appendixStart))
	if _, err := io.ReadFull(rest, start); err != nil || string(start) != appendixStart {
		return nil
	}
	return func(visit func(Item) error) error {
		archive := tar.NewReader(rest)
		for {
			header, err := archive.Next()
			if err != nil {
				return fmt.Errorf("%w: %w", ErrBrokenBackup, err)
			}
			if header.Name == lastEntry {
				return nil
			}
			item := Item{Size: header.Size, Content: archive}
			item.Folder, item.Name, _ = strings.Cut(header.Name, "/")
			at, _ := rest.Seek(0, io.SeekCurrent)
			if !item.valid() && item.Folder != History || item.Size > rest.Size()-at {
				return fmt.Errorf("%w at %.100q", ErrBrokenBackup, header.Name)
			}
			if err := visit(item); err != nil {
				return err
			}
		}
	}
}

package protocol

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

// FeatureFiles says that a worker downloads a job's [File]s, keeps a failed job's output
// when asked to, and answers a [Handover].
const FeatureFiles = "files"

// SumPrefix stands before a checksum wherever users see one.
const SumPrefix = "sha256:"

// maxFiles bounds the files of one job. A folder counts as one.
const maxFiles = 256

// A File is content in the broker's file store, which a job finds in its working directory.
// The content itself says whether it is a file or a folder.
type File struct {
	Name string `json:"name"`   // a relative path, with slashes
	Sum  string `json:"sha256"` // in lower-case hex
}

// String returns the file as NAME=sha256:HEX.
func (f File) String() string { return f.Name + "=" + SumPrefix + f.Sum }

// ParseSum reads sha256:HEX in any letter case, and returns the hex in lower case.
func ParseSum(text string) (string, error) {
	sum, ok := strings.CutPrefix(strings.ToLower(text), SumPrefix)
	if !ok || checkSum(sum) != nil {
		return "", errors.New("want sha256: and 64 hex digits, as evalbroker put prints them")
	}
	return sum, nil
}

// addFile reads NAME=sha256:HEX. No name may lead out of the working directory or into
// another of the files.
func addFile(files *[]File, text string) error {
	const longestName = 1024
	end := strings.LastIndexByte(text, '=')
	if end < 0 {
		return errors.New("want NAME=sha256:HEX")
	}
	name := text[:end]
	sum, err := ParseSum(text[end+1:])
	switch {
	case err != nil:
		return err
	case !fs.ValidPath(name) || name == "." || len(name) > longestName || strings.Contains(name, "\x00"):
		return fmt.Errorf("the name %s is not a path inside the working directory, such as data.csv or tests/1.in", quote(name))
	case len(*files) == maxFiles:
		return fmt.Errorf("a job takes at most %d files; send a folder, which counts as one", maxFiles)
	}
	for _, other := range *files {
		if strings.HasPrefix(name+"/", other.Name+"/") || strings.HasPrefix(other.Name, name+"/") {
			return fmt.Errorf("the names %s and %s overlap", quote(other.Name), quote(name))
		}
	}
	*files = append(*files, File{name, sum})
	return nil
}

// A FileStore says how to reach the broker's file store, over TLS. The ticket is good until
// the broker restarts. The zero value comes from a broker that knows nothing of files.
type FileStore struct {
	Grant
	MaxBytes int64  // of one file
	LogBytes int64  // what is kept of one attempt's standard output, and as much of its error
	Refusal  string // why it takes no files; it may still take logs
}

func (s FileStore) appendFields(frames []string) []string {
	frames = appendField(frames, "files.address", s.Address)
	frames = appendField(frames, "files.pin", s.Pin)
	frames = appendField(frames, "files.ticket", s.Ticket)
	frames = appendField(frames, "files.max_bytes", s.MaxBytes)
	frames = appendField(frames, "files.log_bytes", s.LogBytes)
	return appendField(frames, "files.refusal", s.Refusal)
}

func (s *FileStore) read(key, value string) (err error) {
	switch key {
	case "files.address":
		s.Address = value
	case "files.pin":
		s.Pin = value
	case "files.ticket":
		s.Ticket = value
	case "files.max_bytes":
		s.MaxBytes, err = parseCount[int64](value)
	case "files.log_bytes":
		s.LogBytes, err = parseCount[int64](value)
	case "files.refusal":
		s.Refusal = value
	}
	return err
}

// Stats returns the file store as it stands in the answer to [Hello].
func (s FileStore) Stats() (stats Stats) {
	for _, field := range s.appendFields(nil) {
		name, value, _ := strings.Cut(field, "=")
		stats = append(stats, Stat{name, value})
	}
	return stats
}

// FileStore returns the file store that an answer to [Hello] names.
func (m Stats) FileStore() (s FileStore) {
	for _, stat := range m {
		_ = s.read(stat.Name, stat.Value) // The store enforces its limits itself.
	}
	return s
}

// Handover lists the outputs that only one worker holds and that are still needed, for it to
// upload to the file store. The broker sends it to a worker that is drained. A worker that
// is leaving asks for the list with an empty Handover, and may go once the answer is empty too.
type Handover struct{ Sums []string }

// Frames implements [Message].
func (m Handover) Frames() []string { return append([]string{"handover"}, m.Sums...) }

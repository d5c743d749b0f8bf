package submit

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"

	"golang.org/x/text/unicode/norm"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// A localFile is a file or folder on this machine, or the command's standard input.
type localFile struct {
	path   string // - for standard input
	folder bool
	stream bool     // it can be read only once, as a pipe can
	copy   *os.File // of a stream that has been read
	sum    string   // once it is uploaded
}

// localFiles are the files that the jobs name, each once however many jobs name it.
//
// Jobs are checked before anything is uploaded, and so before any checksum is known. Until
// then a job holds a stand-in for the checksum, which is 64 random hex digits.
type localFiles struct {
	standIns map[fileID]string
	files    map[string]*localFile // by stand-in
	byPath   map[string]string     // the stand-ins again, so that a path means one file throughout
	inOrder  []*localFile          // as they were added
}

// A fileID is the same for every path to one file. The zero value is standard input.
type fileID struct{ device, inode uint64 }

func newLocalFiles() *localFiles {
	return &localFiles{standIns: map[fileID]string{}, files: map[string]*localFile{}, byPath: map[string]string{}}
}

// add checks that a path can be read, and returns the stand-in for its checksum.
func (l *localFiles) add(path string) (standIn string, err error) {
	if known := l.byPath[path]; known != "" {
		return known, nil
	}
	file, id, err := inspect(path)
	if err != nil {
		return "", pathError(path, err)
	}
	if l.standIns[id] == "" {
		l.standIns[id] = hex.EncodeToString([]byte(rand.Text() + rand.Text())[:sha256.Size])
		l.files[l.standIns[id]], l.inOrder = file, append(l.inOrder, file)
	}
	l.byPath[path] = l.standIns[id]
	return l.standIns[id], nil
}

func inspect(path string) (*localFile, fileID, error) {
	switch path {
	case "":
		return nil, fileID{}, errors.New("the path is empty")
	case "-":
		return &localFile{path: path, stream: true}, fileID{}, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, fileID{}, err
	}
	file := &localFile{path: path, folder: info.IsDir(), stream: !info.IsDir() && !info.Mode().IsRegular()}
	stat := info.Sys().(*syscall.Stat_t)
	id := fileID{uint64(stat.Dev), stat.Ino} //nolint:unconvert // Dev is an int32 on macOS.
	if file.stream {                         // Opening a named pipe would wait for its writer.
		return file, id, nil
	}
	opened, err := os.Open(path)
	if err != nil {
		return nil, id, err
	}
	return file, id, opened.Close()
}

// of lists the local files of some jobs, each once.
func (l *localFiles) of(jobs ...client.Job) (files []*localFile) {
	listed := map[*localFile]bool{nil: true}
	list := func(sum string) {
		if file := l.files[sum]; !listed[file] {
			listed[file], files = true, append(files, file)
		}
	}
	for _, job := range jobs {
		list(job.Options.Stdin)
		for _, file := range job.Options.Files {
			list(file.Sum)
		}
	}
	return files
}

// sumFor returns the checksum of an uploaded file for its stand-in, and any other text as it is.
func (l *localFiles) sumFor(standIn string) string {
	if file := l.files[standIn]; file != nil {
		return file.sum
	}
	return standIn
}

func (l *localFiles) usesStandardInput() bool { return l.standIns[fileID{}] != "" }

func (l *localFiles) close() {
	for _, file := range l.files {
		if file.copy != nil {
			_ = file.copy.Close()
		}
	}
}

// pathError leaves out the name of the system call. It names the cause if the file exists
// under another spelling, as happens to a job file from Windows or macOS.
func pathError(path string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("%s: %w", path, failed.Err)
	}
	switch {
	case !errors.Is(err, fs.ErrNotExist):
	case exists(strings.ReplaceAll(path, `\`, "/")):
		return fmt.Errorf(`%w; write / in place of \`, err)
	case exists(norm.NFC.String(path)), exists(norm.NFD.String(path)):
		return fmt.Errorf("%w; a name that looks the same has its accents in another Unicode form (NFC or NFD)", err)
	}
	return err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// An origin is where the values of options come from: the command line, or a job file.
type origin struct {
	files *localFiles
	dir   string // where relative paths start, with a slash at its end; empty for the working directory
}

func (o origin) path(given string) string {
	if given == "" || given == "-" || filepath.IsAbs(given) {
		return given
	}
	return o.dir + given // Join would resolve .. without regard to links.
}

func isSum(text string) bool { return strings.HasPrefix(strings.ToLower(text), protocol.SumPrefix) }

// namedFile turns [NAME=]PATH into NAME=sha256:HEX, and leaves that form as it is.
func (o origin) namedFile(text string) (string, error) {
	if isSum(text) {
		return "", errors.New("a checksum needs a name, as in data.csv=" + text)
	}
	if isSum(text[strings.LastIndexByte(text, '=')+1:]) {
		return text, nil
	}
	name, path, named := strings.Cut(text, "=")
	if !named {
		path = text
	}
	if path == "" || (path == "-" && !named) {
		return "", fmt.Errorf("want PATH, NAME=PATH or NAME=sha256:HEX, not %q", text)
	}
	if named && name == "" {
		return "", fmt.Errorf("the name in %q is empty", text)
	}
	if !named {
		name = ""
	}
	file, err := o.file(name, path)
	if err != nil && named && exists(o.path(text)) {
		err = fmt.Errorf("%w; a path with = in it needs a name in front, as in data=%s", err, text)
	}
	return file, err
}

// file returns NAME=sha256:HEX for a path or a checksum. With no name, it takes the path's last part.
func (o origin) file(name, path string) (string, error) {
	if isSum(path) && name != "" {
		return name + "=" + path, nil
	}
	standIn, err := o.files.add(o.path(path))
	if err != nil {
		return "", err
	}
	if name == "" {
		path, err = filepath.Abs(o.path(path)) // which gives . and .. a name
		name = filepath.Base(path)
	}
	return protocol.File{Name: strings.TrimSuffix(strings.TrimPrefix(name, "./"), "/"), Sum: standIn}.String(), err
}

// standardInput turns a path into sha256:HEX, and leaves that form as it is.
func (o origin) standardInput(text string) (string, error) {
	if isSum(text) {
		return text, nil
	}
	standIn, err := o.files.add(o.path(text))
	if err == nil && o.files.files[standIn].folder {
		err = fmt.Errorf("%s is a folder", text)
	}
	return protocol.SumPrefix + standIn, err
}

var fileHeaderInError = regexp.MustCompile(`^option "meta\.eb\.file=(?:[^"\\]|\\.)*"[^:]*: `)

// withoutStandIns drops the header that an error about a file quotes, since the user never
// wrote the stand-in in it. The rest of such an error says which file it is about.
func withoutStandIns(err error) error {
	return errors.New(fileHeaderInError.ReplaceAllString(err.Error(), ""))
}

package transfer

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
)

// ErrRefused marks an output that no worker would take, which is its job's fault.
var ErrRefused = errors.New("the output is refused")

// A refusal is [ErrRefused] with its reason.
type refusal struct {
	what   string // "the output" or "the folder"
	reason error
}

func refuse(format string, args ...any) error {
	return refusal{"the output", fmt.Errorf(format, args...)}
}

func (r refusal) Error() string { return r.what + " is refused: " + r.reason.Error() }

func (r refusal) Unwrap() []error { return []error{ErrRefused, r.reason} }

// maxEntries bounds the files, folders and links of one output. Tests lower it.
var maxEntries = 2_000_000

func tooManyEntries() error {
	return refuse("it has more than %d files, folders and links; put them in an archive", maxEntries)
}

// A packer writes a tree as a tar archive. It leaves out times and owners, so
// that the same files always have the same checksum.
type packer struct {
	limit      int64
	tooLarge   error       // the failure past the limit
	first      *tar.Header // written before the tree, if set
	plainModes bool        // keep only whether a file is executable, so that a umask changes nothing

	root    *os.Root
	archive *tar.Writer
	size    int64
	entries int
	buffer  []byte
}

func pack(ctx context.Context, dir string, to io.Writer, limit int64) error {
	p := &packer{limit: limit, tooLarge: refuse("it is larger than the broker's outputs.max_bytes, %d", limit)}
	return p.pack(ctx, dir, to)
}

func (p *packer) pack(ctx context.Context, dir string, to io.Writer) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	p.root, p.buffer = root, make([]byte, bufferSize)
	buffered := bufio.NewWriterSize(to, bufferSize)
	p.archive = tar.NewWriter(io.MultiWriter(watch(func(n int) error {
		p.size += int64(n)
		return errors.Join(ctx.Err(), p.fits(0))
	}), buffered))
	if p.first != nil {
		if err := p.archive.WriteHeader(p.first); err != nil {
			return err
		}
	}
	if err := p.addChildren("."); err != nil {
		return refuseUnreadable(err)
	}
	if err := p.archive.Close(); err != nil {
		return err
	}
	return buffered.Flush()
}

// refuseUnreadable blames the job for the modes that it gave its files.
func refuseUnreadable(err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return refuse("%w", err)
	}
	return err
}

func (p *packer) fits(more int64) error {
	if more > p.limit-p.size {
		return p.tooLarge
	}
	return nil
}

// addChildren does its own walking, because io/fs refuses names that are not UTF-8.
func (p *packer) addChildren(dir string) error {
	folder, err := p.root.Open(dir)
	if err != nil {
		return err
	}
	names, err := folder.Readdirnames(0)
	if err = errors.Join(err, folder.Close()); err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range names {
		if err := p.add(path.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) add(name string) error {
	if p.entries++; p.entries > maxEntries {
		return tooManyEntries()
	}
	info, err := p.root.Lstat(name)
	if err != nil {
		return err
	}
	header := &tar.Header{Name: name, Mode: int64(info.Mode().Perm()), Format: tar.FormatGNU}
	if p.plainModes {
		header.Mode = 0o755
		if info.Mode().IsRegular() && info.Mode()&0o100 == 0 {
			header.Mode = 0o644
		}
	}
	switch info.Mode().Type() {
	case 0:
		header.Typeflag, header.Size = tar.TypeReg, info.Size()
		return p.addFile(header)
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		if err := p.archive.WriteHeader(header); err != nil {
			return err
		}
		return p.addChildren(name)
	case fs.ModeSymlink:
		header.Typeflag = tar.TypeSymlink
		if header.Linkname, err = p.root.Readlink(name); err != nil {
			return err
		}
		if err := checkLink(name, header.Linkname); err != nil {
			return err
		}
		return p.archive.WriteHeader(header)
	}
	return unsupported(name)
}

func (p *packer) addFile(header *tar.Header) error {
	if err := p.fits(header.Size); err != nil {
		return err
	}
	file, err := p.root.OpenFile(header.Name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := p.archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyBuffer(p.archive, io.LimitReader(file, header.Size), p.buffer)
	return err
}

func unsupported(name string) error {
	return refuse("%q is not a file, a folder or a symbolic link", name)
}

// checkLink allows .. only at the start of a target. Later on, it could follow
// another link and so climb further than it seems to.
func checkLink(name, target string) error {
	depth := strings.Count(name, "/")
	inside := !path.IsAbs(target)
	for part := range strings.SplitSeq(target, "/") {
		switch part {
		case "", ".":
		case "..":
			depth--
			inside = inside && depth >= 0
		default:
			depth = 0
		}
	}
	if !inside {
		return refuse("the link %q to %q may lead outside it; copy the file instead", name, target)
	}
	return nil
}

// unpack extracts an archive, which it does not trust, into an empty folder. Its files
// together may not be larger than the archive's own size, as sparse ones could be.
func unpack(from io.Reader, size int64, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	archive := tar.NewReader(bufio.NewReaderSize(from, bufferSize))
	isFolder := map[string]bool{".": true}
	var folders []*tar.Header
	for entries, left := 1, size; ; entries++ {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return err
		}
		if entries > maxEntries {
			return tooManyEntries()
		}
		if header.Size > left {
			return refuse("with %q, its files are larger than its archive of %d bytes", header.Name, size)
		}
		left -= max(header.Size, 0)
		// checkLink counts on a name whose every parent is a real folder.
		if name := header.Name; name != path.Clean(name) || !isFolder[path.Dir(name)] {
			return refuse("%q is not in one of its folders", name)
		}
		if err := extract(root, header, archive); err != nil {
			return err
		}
		if header.Typeflag == tar.TypeDir {
			isFolder[header.Name] = true
			folders = append(folders, header)
		}
	}
	// Folders get their modes last, since a read-only one could not be filled.
	for _, header := range slices.Backward(folders) {
		if err := root.Chmod(header.Name, header.FileInfo().Mode().Perm()); err != nil {
			return err
		}
	}
	return nil
}

func extract(root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(header.Name, 0o700)
	case tar.TypeSymlink:
		if err := checkLink(header.Name, header.Linkname); err != nil {
			return err
		}
		return root.Symlink(header.Linkname, header.Name)
	case tar.TypeReg:
		file, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Chmod(header.FileInfo().Mode().Perm()), file.Close())
	}
	return unsupported(header.Name)
}

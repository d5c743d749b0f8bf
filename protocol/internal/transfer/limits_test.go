package transfer

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/testdata/slowlink"
)

// sparseArchive has one file that is all hole. archive/tar leaves out the records that
// say so, so they are written under another name and then renamed.
func sparseArchive(t *testing.T, size int) []byte {
	var data bytes.Buffer
	archive := tar.NewWriter(&data)
	records := map[string]string{"GNX.sparse.size": fmt.Sprint(size), "GNX.sparse.numblocks": "1", "GNX.sparse.map": "0,0"}
	must(t, archive.WriteHeader(&tar.Header{Name: "hole", Typeflag: tar.TypeReg, Mode: 0o600, PAXRecords: records}), archive.Close())
	return bytes.ReplaceAll(data.Bytes(), []byte("GNX."), []byte("GNU."))
}

func TestASparseFileCannotOutgrowItsArchive(t *testing.T) {
	data, dir := sparseArchive(t, 50<<20), t.TempDir()
	err := unpack(bytes.NewReader(data), int64(len(data)), dir)
	if wantError(t, err, "larger than its archive"); len(describe(t, dir)) > 0 {
		t.Error("the file was written")
	}
}

func TestEntriesAreBoundedBothWays(t *testing.T) {
	var data bytes.Buffer
	tree := sampleTree(t)
	must(t, pack(t.Context(), tree, &data, peerLimit))
	defer func(before int) { maxEntries = before }(maxEntries)
	maxEntries = 3
	dir := tempDir(t)
	wantError(t, unpack(&data, int64(data.Len()), dir), "more than 3 files")
	if err := pack(t.Context(), tree, &data, peerLimit); !errors.Is(err, ErrRefused) || len(describe(t, dir)) != 3 {
		t.Errorf("packing gave %v, and unpacking left %d entries", err, len(describe(t, dir)))
	}
}

func TestATransferThatMovesMayOutlastTheStallTimeout(t *testing.T) {
	before := stallTimeout
	t.Cleanup(func() { stallTimeout = before })
	stallTimeout = time.Second
	from, to, dir := newPeer(t), newPeer(t), t.TempDir()
	must(t, os.WriteFile(dir+"/f", make([]byte, 900_000), 0o600))
	output := from.pack(dir)
	target := to.grant(http.MethodPut, output)
	target.Address = strings.TrimPrefix(slowlink.New(t, "tcp://"+target.Address, 400_000).Address, "tcp://")
	must(t, from.Push(t.Context(), output, target))
	to.said("have " + output.Sum)
}

func TestACacheOutlivesItsFolder(t *testing.T) {
	holder, p := newPeer(t), newPeer(t)
	output := holder.pack(sampleTree(t))
	p.pack(sampleTree(t))
	must(t, os.RemoveAll(p.dir))
	must(t, p.Unpack(t.Context(), output, tempDir(t)+"/input", func() error { return p.Download(t.Context(), located(output, holder)) }))
	p.said("lack "+output.Sum, "have "+output.Sum)
}

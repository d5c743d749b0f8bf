package batch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/terminal"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// Fetch downloads each job's files to a folder of its own in dir. A folder appears only when it
// is whole, so a second call completes an interrupted one. It goes on past a job that fails.
func Fetch(ctx context.Context, lister *api.Client, c *client.Client, name, dir string, out io.Writer) error {
	ids, err := withOutput(ctx, lister, name, out)
	if err == nil {
		err = os.MkdirAll(dir, 0o777)
	}
	if err != nil {
		return err
	}
	bar := terminal.NewProgress(out, "fetching", len(ids))
	var fetched, there, failed int
	for _, id := range ids {
		folder := filepath.Join(dir, folderOf(name, id))
		if _, err := os.Lstat(folder); err == nil {
			there++
		} else if err := fetchWhole(ctx, c, id, folder); err == nil {
			fetched++
		} else if ctx.Err() == nil {
			failed++
			bar.Clear()
			fmt.Fprintln(out, "evalbroker:", terminal.Clean(err.Error()))
		} else {
			break
		}
		bar.Add(1)
	}
	bar.Close()
	fmt.Fprintf(out, "%s left files: %d fetched, %d there already\n", english.Plural(len(ids), "job", ""), fetched, there)
	if ctx.Err() != nil {
		return errors.New("interrupted; run it again for the rest")
	}
	if failed > 0 {
		return fmt.Errorf("%d could not be fetched", failed)
	}
	return nil
}

// withOutput lists the jobs that left files, and says which others may have.
func withOutput(ctx context.Context, c *api.Client, name string, out io.Writer) (ids []string, err error) {
	results, err := c.Results(ctx, api.Filter{Batch: name}, api.JSONLines)
	if err != nil {
		return nil, err
	}
	defer results.Close()
	live, rows := 0, json.NewDecoder(results)
	for range results.Rows {
		var row struct {
			ID, Output string
			State      protocol.State
		}
		if err := rows.Decode(&row); err != nil {
			return nil, err
		}
		if row.Output != "" {
			ids = append(ids, row.ID)
		} else if row.State == protocol.Queued || row.State == protocol.Running {
			live++
		}
	}
	if live > 0 {
		fmt.Fprintf(out, "evalbroker: %s not finished yet\n", english.Plural(live, "job has", "jobs have"))
	}
	if results.Forgotten > 0 {
		fmt.Fprintf(out, "evalbroker: the history has forgotten %s of this batch\n", english.Plural(results.Forgotten, "job", ""))
	}
	return ids, nil
}

// folderOf gives NAME/7 the folder 7, and any other ID a name that is its own and leads nowhere else.
func folderOf(batch, id string) string {
	isNumber := func(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }
	if index, ok := strings.CutPrefix(id, batch+"/"); ok && isNumber(index) {
		return index
	}
	if isNumber(id) || strings.HasPrefix(id, ".") {
		return fmt.Sprintf("%%%02X%s", id[0], url.PathEscape(id[1:]))
	}
	return url.PathEscape(id)
}

func fetchWhole(ctx context.Context, c *client.Client, id, folder string) error {
	staging, err := os.MkdirTemp(filepath.Dir(folder), ".fetching-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	files := filepath.Join(staging, "files")
	if err := c.Fetch(ctx, id, files, nil); err != nil {
		return err
	}
	return os.Rename(files, folder)
}
